import asyncio
from collections import defaultdict
from types import SimpleNamespace

from cuecard._config import as_config
from cuecard._log.records import Record
from cuecard._telemetry.metrics import Metrics
from cuecard.pipeline._safeguards.gaps import GapReader


def record(offset):
    return Record("transcript", offset, 0, b"s", b"{}")


async def test_what_is_delivered_while_a_gap_is_read_is_folded_after_it_with_no_second_read(monkeypatch):
    progress, folded, reads = SimpleNamespace(serving=True, offsets=defaultdict(int)), asyncio.Queue(), []

    def fold(record, **_):
        progress.offsets[record.topic] = record.offset + 1
        folded.put_nowait(record.offset)
        return True

    async def read_up_to_offset_2(due):
        reads.append(due)
        for offset in (2, 3, 3, 4):
            gaps.fold_if_next(0, record(offset))
        for offset in range(progress.offsets["transcript"], 3):
            fold(record(offset))
        return {}, True

    gaps = GapReader(as_config({}), Metrics(), None, {0: SimpleNamespace(progress=progress, fold=fold)})
    monkeypatch.setattr(gaps, "_level", read_up_to_offset_2)
    gaps.fold_if_next(0, record(1))
    assert folded.empty()
    keeping_up = asyncio.create_task(gaps.keep_up())
    async with asyncio.timeout(30):
        assert [await folded.get() for _ in range(5)] == [0, 1, 2, 3, 4]
    keeping_up.cancel()
    assert folded.empty() and reads.count(None) == 1
