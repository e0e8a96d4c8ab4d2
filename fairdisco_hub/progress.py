"""Progress bars with time left, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# One console, so that log lines print above a live bar instead of through it.
STDERR = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(description: str, total: int, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. The bar shows on terminals and in notebooks only."""
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=STDERR,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not (show and (STDERR.is_terminal or STDERR.is_jupyter)),
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
