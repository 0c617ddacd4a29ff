"""Times one index's ranking, in whichever cuecard is on the path: `python -m benchmarks.peers.ranker FILE`.

FILE is a pickle of the memories and of slices of utterances. Each line of input ranks the next slice.
"""

import gc
import json
import pickle
import sys
import time
from pathlib import Path

from cuecard._search.index import Entry, MemoryIndex, Query

_LIMIT, _THRESHOLD = 3, 0.2


def main(path: str) -> None:
    memories, slices = pickle.loads(Path(path).read_bytes())
    index, now = MemoryIndex(384), time.time()
    index.add(Entry(**memory) for memory in memories)
    gc.freeze()
    print("ready", flush=True)
    for utterances, _ in zip(slices, sys.stdin, strict=False):
        seconds, found = 0.0, []
        for utterance in utterances:
            for words, vector in utterance:
                query = Query(words, None, vector, _LIMIT, _THRESHOLD, None, now)
                started = time.process_time()
                ranking = index.search(query)
                seconds += time.process_time() - started
            found.append([match.id for match in ranking.matches])
        print(json.dumps([seconds, found]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
