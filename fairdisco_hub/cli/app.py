"""The command list, and the turning of a user's mistake into a message and exit code 2."""

import importlib
import io
import logging
import sys
from collections.abc import Sequence

import typer

from fairdisco_hub import __version__
from fairdisco_hub.cli.flag_sets import with_flag_sets
from fairdisco_hub.cli.repeated_flags import OneValueCommand
from fairdisco_hub.errors import message_for
from fairdisco_hub.progress import STDERR

COMMANDS = (
    "demo",
    "data",
    "train",
    "predict",
    "threshold",
    "audit",
    "compare",
    "sweep",
    "benchmark",
    "leaderboard",
    "publish",
    "export",
    "app",
    "cache",
)
_MODULES = {"app": "web_app"}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _name in COMMANDS:
    _command = getattr(importlib.import_module(f"fairdisco_hub.cli.{_MODULES.get(_name, _name)}"), _name)
    app.command(_name, cls=OneValueCommand)(with_flag_sets(_command))


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Train, audit, publish and rank skin-lesion classifiers. Research software, no medical device."""


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        STDERR.print(prefix + record.getMessage())


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("fairdisco_hub")
    log.handlers = [_ConsoleHandler()]
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may hold letters that the terminal lacks.
    try:
        app(arguments, prog_name="fairdisco")
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        STDERR.print(f"Error: {message}")
        sys.exit(2)
