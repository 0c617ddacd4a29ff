"""Runs the speed and memory benchmarks. README.md, beside this file, gives the method."""

import asyncio
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click
import uvloop
from filelock import FileLock

from benchmarks.harness import machine, report, results
from benchmarks.harness.results import Result
from benchmarks.harness.rig import CACHE, Rig
from benchmarks.measures import call_cpu, live_calls
from tests.support.servers import ROOT

DEFAULT = (
    "card_read",
    "cold_search",
    "speech_to_card",
    "live_calls",
    "call_cpu",
    "ranking",
    "search_rate",
    "fold_rate",
    "long_session",
    "scaling",
    "global_search",
    "import_rate",
    "noisy_neighbour",
    "footprint",
)
MEASURES = (*DEFAULT, "soak")
_IN_PARTS = {"live_calls": live_calls.PARTS, "call_cpu": call_cpu.PARTS}
_PATIENCE_S = 3600


@click.command(help=f"Runs the named measures, or all but the soak: {', '.join(MEASURES)}.")
@click.argument("names", nargs=-1, type=click.Choice(MEASURES), metavar="[MEASURE]...")
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(live_calls.PARTS),
    help="Run only this part of the measure, and keep today's others. Repeatable.",
)
@click.option("--quick", is_flag=True, help="Tiny sizes, to check the suite. Writes only to .cache/.")
@click.option("--minutes", type=click.FloatRange(0.25), help="The soak's length.  [default: 30]")
@click.option("--report-only", is_flag=True, help="Only rewrite the tables and plot from stored results.")
def main(
    names: tuple[str, ...], only: tuple[str, ...], quick: bool, minutes: float | None, report_only: bool
) -> None:
    if only and not (names and set(names) <= set(_IN_PARTS)):
        raise click.UsageError(f"--only needs a measure that has parts: {' or '.join(_IN_PARTS)}.")
    for name in names if only else ():
        if not set(only) & set(_IN_PARTS[name]):
            raise click.UsageError(f"The parts of {name} are {', '.join(_IN_PARTS[name])}.")
    machine.prepare_process()
    stored = (CACHE if quick else ROOT / "benchmarks") / "results.json"
    page, manual = stored.with_name("README.md"), (CACHE if quick else ROOT / "docs") / "benchmarks.md"
    lock, failed = FileLock(CACHE / "lock"), []
    with (
        tempfile.TemporaryDirectory(prefix="cuecard-bench-") as scratch,
        Rig(
            Path(scratch),
            quick=quick,
            minutes=minutes or (0.5 if quick else 30),
            only=only,
            stored=results.load(stored),
        ) as rig,
    ):
        for name in () if report_only else names or DEFAULT:
            click.echo(f"\n{name}")
            result = _measure(name, rig)
            click.echo(report.table({name: result}))
            click.echo(f"{result.seconds:.0f} s; this process used {result.generator_cores:.0%} of a core")
            failed += [name] if result.error else []
            with lock:
                results.merge(stored, name, result)
    with lock:
        known = results.load(stored)
        in_order = {name: known[name] for name in MEASURES if name in known}
        report.rewrite(page, manual, stored.with_suffix(".svg"), in_order)
    click.echo(f"\nWrote {manual.relative_to(ROOT)} and {page.relative_to(ROOT)}")
    if failed:
        sys.exit(f"Failed to run: {', '.join(failed)}")


def _measure(name: str, rig: Rig) -> Result:
    started, cpu = time.monotonic(), machine.CpuMeter()
    try:
        work = importlib.import_module(f"benchmarks.measures.{name}").run(rig)
        result = uvloop.run(asyncio.wait_for(work, _PATIENCE_S + (rig.minutes * 60 if name == "soak" else 0)))
    except Exception as error:  # the other measures are still worth having
        traceback.print_exc()
        result = Result(details=rig.kept_parts(name), error=type(error).__name__)
    result.hardware, result.commit, result.date = machine.describe(), rig.commit, time.strftime("%F")
    result.seconds, result.generator_cores = round(time.monotonic() - started, 1), cpu.cores()["generator"]
    return result


if __name__ == "__main__":
    main()
