"""Scores cards on every data set in a folder, and prints a Markdown table.

    python -m benchmarks.cards FOLDER [SET...]

A JSON file is known by its shape, which public_sets.py, scenarios.py and ../recall.py give.
"""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from benchmarks import recall
from benchmarks.cards.partials import partials
from benchmarks.cards.phone import Phone
from benchmarks.cards.public_sets import Scores, dstc10, prefeval, sgd, xquad
from benchmarks.cards.scenarios import scenarios
from tests.support.servers import Server

Scorer = Callable[[Phone, Any], Scores]


def locomo(phone: Phone, data: Any, *, as_heard: bool = False) -> Scores:
    turns = (
        [turn | {"text": recall.as_heard(turn["text"])} for turn in data["turns"]]
        if as_heard
        else data["turns"]
    )
    return recall.measure_conversation(phone.api.http, data | {"turns": turns}, speaker_in_text=False)


# The steps of a run share an empty server, in order. Each has a label, a set and a scorer.
_RUNS: list[list[tuple[str, str, Scorer]]] = [
    [("Scenarios", "scenarios", scenarios)],
    [("DSTC10", "dstc10", dstc10), ("PrefEval, beside DSTC10's FAQs", "prefeval", prefeval)],
    [("DSTC10, with no `topic`", "dstc10", partial(dstc10, topics=False))],
    [("PrefEval", "prefeval", prefeval)],
    [("Schema-Guided Dialogue", "sgd", sgd)],
    [("XQuAD", "xquad", xquad)],
    [
        ("LoCoMo", "locomo", locomo),
        ("LoCoMo, lower case, no marks", "locomo", partial(locomo, as_heard=True)),
        ("LoCoMo, names deleted, as partials", "locomo", partials),
    ],
]
_BY_FIELD = {"scenarios": "scenarios", "dialogues": "dstc10", "languages": "xquad", "questions": "locomo"}
_BY_CALLERS_FIELD = {"items": "prefeval", "calls": "sgd"}


def sets_in(folder: Path) -> Iterator[tuple[str, Any]]:
    for path in sorted(folder.rglob("*.json")):
        try:
            data = json.loads(path.read_bytes())
        except ValueError as error:
            click.echo(f"Skipped {path}, which is not JSON: {error}", err=True)
            continue
        if isinstance(data, dict):
            yield from ((name, data) for field, name in _BY_FIELD.items() if field in data)
            caller = (data.get("callers") or [{}])[0]
            yield from ((name, data) for field, name in _BY_CALLERS_FIELD.items() if field in caller)


@click.command(help=__doc__.splitlines()[0])
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("only", nargs=-1, type=click.Choice([*_BY_FIELD.values(), *_BY_CALLERS_FIELD.values()]))
def main(folder: Path, only: tuple[str, ...]) -> None:
    files = defaultdict(list)
    for name, data in sets_in(folder):
        if name in only or not only:
            files[name].append(data)
    if not files:
        raise click.ClickException(f"{folder} holds no such data set. benchmarks/cards gives their shapes.")
    click.echo("| Set | Measure | Share | Cases |\n|---|---|--:|--:|")
    for run in (run for run in _RUNS if run[0][1] in files):
        with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "data") as server:
            for label, name, scorer in run:
                seen = defaultdict(list)
                for data in files.get(name, []):
                    for measure, value in scorer(Phone(server.url), data):
                        seen[measure].append(value)
                for measure, values in seen.items():
                    click.echo(f"| {label} | {measure} | {fmean(values):.3f} | {len(values)} |")


if __name__ == "__main__":
    main()
