"""The command list, the checks on every command's flags, and the turning of a mistake into exit code 2."""

import importlib
import inspect
import io
import logging
import sys
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, get_type_hints, is_typeddict

import typer
from typer.core import TyperCommand, TyperOption

from fairdisco_hub import __version__
from fairdisco_hub.errors import FairDiscoError, explain_error, listing
from fairdisco_hub.progress import STDERR


def expand_flag_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a parameter for each key of each TypedDict that it takes, as Typer needs.

    Such flags default to None. The command receives a dict of those that were given.
    """
    sets: dict[str, dict[str, Any]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_typeddict(parameter.annotation):
            sets[name] = get_type_hints(parameter.annotation, include_extras=True)
            parameters += [
                inspect.Parameter(flag, parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                for flag, annotation in sets[name].items()
            ]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def flat(**values: Any) -> None:
        given = {
            name: {flag: value for flag in flags if (value := values.pop(flag)) is not None}
            for name, flags in sets.items()
        }
        command(**values, **given)

    flat.__doc__ = command.__doc__
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


class OneValueCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A twin whose every flag is repeatable gathers all that was typed, by the parser's own rules.
        twin = copy(self)
        twin.params = [copy(parameter) for parameter in self.params]
        single = [flag for flag in twin.params if isinstance(flag, TyperOption) and not flag.multiple]
        for flag in single:
            flag.multiple = True
        typed = twin.make_parser(ctx).parse_args(list(args))[0]
        for flag in single:
            values = list(dict.fromkeys(typed.get(flag.name or "", ())))
            if len(values) > 1 and flag.secondary_opts:
                raise FairDiscoError(
                    f"{flag.opts[0]} and {flag.secondary_opts[0]} contradict each other. Give one of them."
                )
            if len(values) > 1:
                raise FairDiscoError(
                    f"{flag.opts[0]} takes one value, and was given {listing(map(repr, values))}. "
                    "Give it once."
                )
        return super().parse_args(ctx, args)


COMMANDS = (
    "demo",
    "data",
    "train",
    "predict",
    "threshold",
    "audit",
    "compare",
    "sweep",
    "merge",
    "benchmark",
    "leaderboard",
    "publish",
    "export",
    "app",
    "cache",
)
_MODULES = {"compare": "audit", "merge": "sweep", "cache": "data", "export": "publish", "app": "predict"}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _name in COMMANDS:
    _command = getattr(importlib.import_module(f"fairdisco_hub.cli.{_MODULES.get(_name, _name)}"), _name)
    app.command(_name, cls=OneValueCommand)(expand_flag_sets(_command))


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
        if (message := explain_error(error)) is None:
            raise
        STDERR.print(f"Error: {message}")
        sys.exit(2)
