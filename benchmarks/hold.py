"""Holds the shop's calls on one server for a while, to profile it or to try a change."""

import shlex
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import uvloop

from benchmarks.harness import machine
from benchmarks.harness.rig import Rig
from benchmarks.harness.sides import SIDES, serving
from benchmarks.harness.trial import hold, lead_in
from benchmarks.load.script import CALL_S


@click.command(help=__doc__)
@click.argument("calls", type=click.IntRange(1))
@click.argument("seconds", type=click.FloatRange(1))
@click.option("--side", type=click.Choice(SIDES), default="embedded", show_default=True)
@click.option("--beside", metavar="COMMAND", help="Starts with the timed load. {pid} is the server's.")
@click.option("--quick", is_flag=True, help="A tiny shop, to check the tool.")
def main(calls: int, seconds: float, side: str, beside: str | None, quick: bool) -> None:
    machine.prepare_process()
    click.echo(machine.describe())
    with (
        tempfile.TemporaryDirectory(prefix="cuecard-bench-") as scratch,
        Rig(Path(scratch), quick=quick) as rig,
    ):
        uvloop.run(_run(rig, side, calls, seconds, beside))


async def _run(rig: Rig, name: str, calls: int, seconds: float, beside: str | None) -> None:
    async with serving(rig, name, round(calls * (2 + seconds / CALL_S))) as side:
        pid = str(side.pids["server"])
        click.echo(f"The server's pid is {pid}. Connecting {calls} calls and warming up.")
        await side.board.connect(calls)
        await lead_in(side, calls, 3)
        with ExitStack() as commands:

            def start() -> None:
                click.echo(f"Timing {seconds:g} s.")
                if beside:
                    commands.enter_context(subprocess.Popen(shlex.split(beside.replace("{pid}", pid))))

            click.echo(await hold(side, calls, seconds, give_up=False, on_start=start))


if __name__ == "__main__":
    main()
