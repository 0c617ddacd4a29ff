"""The command group."""

import importlib
import io
import sys

import click

# Each is imported only when asked for, so that a client loads no server and the server no client.
_MODULES = {
    "demo": "demo.command",
    "serve": "serve",
    "replay": "replay",
    "inspect": "inspect.command",
    "memories": "memories",
    "dead-letters": "dead_letters",
    "backup": "serve",
    "restore": "serve",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"cuecard._cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cuecard")
def main() -> None:
    """Live context for voice agents."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a card holds emoji, which not every terminal can encode
