"""The one error that a user can mend, and the wording shared by its messages."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FairDiscoError(ValueError):
    """A mistake in the input. The message gives the cause and the remedy; the command exits with 2."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items for a message, counting those that do not fit."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def cause_of(error: BaseException) -> str:
    """Put another library's error on one line, short enough to sit inside a message of ours."""
    return " ".join(str(error).split())[:300] or type(error).__name__


def is_out_of_memory(error: BaseException | None) -> bool:
    """Look at what caused `error` too. Torch's CPU and MPS allocators raise a plain RuntimeError."""
    if error is None:
        return False
    signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "_alloc_failed")
    said = isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    return said or isinstance(error, MemoryError) or is_out_of_memory(error.__cause__)


def explain_error(error: BaseException) -> str | None:
    """Give the cause and the remedy of an error that a user can mend, or None for a fault of ours."""
    if is_out_of_memory(error):
        return (
            f"Out of memory ({cause_of(error.__cause__ or error)}). Close other programs, or ask for less: "
            "a smaller --batch-size, --image-size or backbone, or fewer rows."
        )
    if isinstance(error, OSError) and error.strerror and not error.filename:
        return error.strerror
    return str(error) if isinstance(error, FairDiscoError | OSError) else None


def unknown(kind: str, name: object, choices: Iterable[str]) -> FairDiscoError:
    """Make the error for a name that is not among the choices, offering the nearest."""
    options = list(choices)
    near = difflib.get_close_matches(str(name), options, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return FairDiscoError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing(options, 40)}.")


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, with the line that installs it, where an optional part of the package is absent."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise FairDiscoError(
            f"This needs {listing(missing)}, from the extra `{extra}`. "
            f'Install it with: pip install "fairdisco-hub[{extra}]"'
        )


def invalid(what: object, error: "ValidationError") -> FairDiscoError:
    """Turn Pydantic's findings into one message that names each field."""
    findings = (f"{'.'.join(map(str, item['loc'])) or 'contents'}: {item['msg']}" for item in error.errors())
    return FairDiscoError(f"{what} is not valid. {listing(findings, 5)}.")
