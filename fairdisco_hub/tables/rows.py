"""Rows of cells, from whatever format, into a `Table`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.tables.spellings import cell_text, header_key
from fairdisco_hub.tables.table import Table

HEADER_WITHIN_ROWS = 100
_CELLS_AT_ONCE = 200_000

Row = Sequence[str]
Wanted = Callable[[str], bool | type[float]]
"""Whether to hold a column of this name in memory. `float` holds plain numbers in a third of the room."""


class Header(NamedTuple):
    """A candidate for the header row. The greater tuple is the likelier."""

    expected_names: int
    rows_as_wide: int
    width: int
    position: int


def find_header(path: Path, rows: Sequence[Row], keys: set[str]) -> Header:
    """The row that has most expected names, two at least; else the first row that is as wide as most."""
    widths = [max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0) for row in rows]
    if not any(widths):
        return Header(0, 0, 0, 0)
    check_shape(path, 0, max(widths))
    width, as_wide = max(Counter(filter(None, widths)).items(), key=lambda item: item[::-1])
    names = [len(keys & {header_key(cell) for cell in row}) for row in rows]
    widest = next(position for position, found in enumerate(widths) if found >= width)
    position = names.index(max(names)) if max(names) > 1 else widest
    return Header(names[position], as_wide if width > 1 else 0, width, position)


def split_header(rows: Iterable[Row], position: int) -> tuple[Row, Iterator[tuple[int, Row]]]:
    """The header, and the rows below it with their numbers."""
    numbered = islice(enumerate(rows, 1), position, None)
    return next(numbered, (0, []))[1], numbered


def from_rows(path: Path, header: Row, numbered: Iterator[tuple[int, Row]], wanted: Wanted) -> Table:
    """Rows go into Arrow a block at a time, because a million rows of Python strings take gigabytes."""
    width = len(header)
    check_shape(path, 0, width)
    places = [place for place, name in enumerate(header) if wanted(column_name(name))]
    blocks: dict[int, list[pa.Array]] = {place: [] for place in places}
    numeric = {place for place in places if wanted(column_name(header[place])) is float}
    numbers, count = [np.zeros(0, dtype=np.int32)], 0
    while block := list(islice(numbered, _CELLS_AT_ONCE // (width + 1))):
        # A header comes again where two files were joined.
        block = [(number, row) for number, row in block if "".join(row).strip() and row != header]
        for position, (number, row) in enumerate(block):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise FairDiscoError(
                        f"{path}, row {number} has {len(row)} cells and the header has {width}. "
                        "Put quotes around values that hold the separator, or give every column a name."
                    )
                block[position] = number, [*row, *[""] * width][:width]
        count += len(block)
        check_shape(path, count, width)
        for place in list(blocks) if block else ():
            # pandas keeps text in this type, and would otherwise copy it.
            cells = pa.array([row[place] for _, row in block], pa.large_string())
            try:
                blocks[place].append(cells.cast(pa.float64()) if place in numeric else cells)
            except pa.ArrowInvalid:
                numeric.remove(place)
                if blocks.pop(place) == []:  # Otherwise the text above is gone, and is read again on demand.
                    blocks[place] = [cells]
        numbers.append(np.array([number for number, _ in block], dtype=np.int32))
    held = sorted(blocks)
    empty = [pa.array([], pa.large_string())]
    frame = pd.DataFrame(
        {place: pa.chunked_array(blocks.pop(place) or empty).to_pandas() for place in held}, copy=False
    )
    cells = frame.set_axis([header[place] for place in held], axis="columns")
    return named_columns(str(path), cells, np.concatenate(numbers), header)


def column_name(cell: object) -> str:
    name = " ".join(cell_text(cell).split())
    return name[1:] if name.lstrip("'")[:1] in tuple("=+-@") and name.startswith("'") else name


def named_columns(name: str, cells: pd.DataFrame, row_numbers: np.ndarray, header: Iterable[object]) -> Table:
    """Columns without a name, such as the index that pandas and R write, cannot be asked for."""
    names = np.array([column_name(column) for column in cells.columns], dtype=object)
    named = cells.loc[:, names != ""].set_axis(names[names != ""], axis="columns")
    return Table(
        name, named.reset_index(drop=True), row_numbers, list(filter(None, map(column_name, header)))
    )


def check_shape(name: object, rows: int, columns: int) -> None:
    if rows > limits.TABLE_ROWS or columns > limits.TABLE_COLUMNS or rows * columns > limits.TABLE_CELLS:
        raise FairDiscoError(
            f"{name} is too large: the limits are {limits.TABLE_ROWS:,} rows, {limits.TABLE_COLUMNS:,} "
            f"columns and {limits.TABLE_CELLS:,} cells. Keep only the rows and columns that are needed."
        )
