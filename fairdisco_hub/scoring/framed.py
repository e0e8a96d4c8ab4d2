"""A dataset made ready for each model in turn, without repeating the work or what it has to say."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fairdisco_hub.data.prepare import Prepared, prepare
from fairdisco_hub.images.cache import Scaler
from fairdisco_hub.records.data_options import DataOptions

log = logging.getLogger(__name__)


class FramedData:
    def __init__(self, data: Any, options: DataOptions) -> None:
        self.data, self.options = data, options
        self._prepared: dict[str, Prepared] = {}
        self._said: set[str] = set()

    def framed_by(self, scaler: Scaler) -> Prepared:
        if scaler.key not in self._prepared:
            with data_reporting(self._is_new):
                self._prepared = {scaler.key: prepare(self.data, self.options, scaler)}
        return self._prepared[scaler.key]

    def say_new_notes(self, met: Prepared) -> None:
        """What there is to add once the data is in a model's classes, such as the map to them."""
        for note in met.info.notes:
            if note not in self._said:
                self._said.add(note)
                log.warning("%s", note)

    def _is_new(self, line: logging.LogRecord) -> bool:
        new = line.getMessage() not in self._said
        self._said.add(line.getMessage())
        return new


@contextmanager
def data_reporting(only: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Let through only some of what `prepare` says."""
    data_log = logging.getLogger(prepare.__module__)
    data_log.addFilter(only)
    try:
        yield
    finally:
        data_log.removeFilter(only)
