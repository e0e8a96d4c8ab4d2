"""A user's file as a table: text in any usual encoding, Excel, Parquet, JSON or JSON Lines."""

import codecs
import csv
import json
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.tables.documents import list_records
from fairdisco_hub.tables.spellings import cell_text, header_key
from fairdisco_hub.tables.table import Table

HEADER_WITHIN_ROWS = 100
_CELLS_AT_ONCE = 200_000

TextRow = Sequence[str]
Wanted = Callable[[str], bool | type[float]]
"""Whether to hold a column of this name in memory. `float` holds plain numbers in a third of the room."""


class Header(NamedTuple):
    """A candidate for the header row. The greater tuple is the likelier."""

    expected_names: int
    rows_as_wide: int
    width: int
    position: int


def find_header(path: Path, rows: Sequence[TextRow], keys: set[str]) -> Header:
    """Find the row with most expected names, two at least, or else the first that is as wide as most."""
    widths = [max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0) for row in rows]
    if not any(widths):
        return Header(0, 0, 0, 0)
    check_shape(path, 0, max(widths))
    width, as_wide = max(Counter(filter(None, widths)).items(), key=lambda item: item[::-1])
    names = [len(keys & {header_key(cell) for cell in row}) for row in rows]
    widest = next(position for position, found in enumerate(widths) if found >= width)
    position = names.index(max(names)) if max(names) > 1 else widest
    return Header(names[position], as_wide if width > 1 else 0, width, position)


def split_header(rows: Iterable[TextRow], position: int) -> tuple[TextRow, Iterator[tuple[int, TextRow]]]:
    """Give the header, and the rows below it with their numbers."""
    numbered = islice(enumerate(rows, 1), position, None)
    return next(numbered, (0, []))[1], numbered


def from_rows(path: Path, header: TextRow, numbered: Iterator[tuple[int, TextRow]], wanted: Wanted) -> Table:
    """Rows go into Arrow a block at a time, because a million rows of Python strings take gigabytes."""
    width = len(header)
    check_shape(path, 0, width)
    places = [place for place, name in enumerate(header) if wanted(_name_column(name))]
    blocks: dict[int, list[pa.Array]] = {place: [] for place in places}
    numeric = {place for place in places if wanted(_name_column(header[place])) is float}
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
    return _build_table(str(path), cells, np.concatenate(numbers), header)


def _name_column(cell: object) -> str:
    name = " ".join(cell_text(cell).split())
    return name[1:] if name.lstrip("'")[:1] in tuple("=+-@") and name.startswith("'") else name


def _build_table(name: str, cells: pd.DataFrame, row_numbers: np.ndarray, header: Iterable[object]) -> Table:
    """Build the table. Columns without a name, such as the index that pandas and R write, are dropped."""
    names = np.array([_name_column(column) for column in cells.columns], dtype=object)
    named = cells.loc[:, names != ""].set_axis(names[names != ""], axis="columns")
    return Table(
        name, named.reset_index(drop=True), row_numbers, list(filter(None, map(_name_column, header)))
    )


def check_shape(name: object, rows: int, columns: int) -> None:
    if rows > limits.TABLE_ROWS or columns > limits.TABLE_COLUMNS or rows * columns > limits.TABLE_CELLS:
        raise FairDiscoError(
            f"{name} is too large: the limits are {limits.TABLE_ROWS:,} rows, {limits.TABLE_COLUMNS:,} "
            f"columns and {limits.TABLE_CELLS:,} cells. Keep only the rows and columns that are needed."
        )


_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932", "gb18030")
_SAMPLED_BLOCKS = 4


def _read_text_table(path: Path, keys: set[str], wanted: Wanted, given: str | None) -> Table:
    lines = _count_lines(path)
    encoding = given or _guess_encoding(path)
    try:
        if path.suffix.lower() == ".json" and not _has_json_lines(path, encoding):
            table = _read_json_document(path, keys, encoding, wanted)
        elif path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            check_shape(path, lines - 1, 1)
            table = _read_json_lines(path, encoding, wanted)
        else:
            table = _read_delimited(path, lines, keys, encoding, wanted)
    except LookupError as error:
        raise FairDiscoError(
            f"Unknown encoding {encoding!r}. Give --encoding one such as utf-8 or cp1252."
        ) from error
    except (csv.Error, UnicodeError) as error:
        raise FairDiscoError(
            f"{path} cannot be read as a table ({error}). Save it as CSV UTF-8, or give --encoding."
        ) from error
    if not given and not codecs.lookup(encoding).name.startswith("utf-8"):
        table.notes.append(
            f"The table is not UTF-8, and was read as {encoding}. If letters look wrong, give --encoding."
        )
    return table


def _count_lines(path: Path) -> int:
    """Count the lines, so that a table past the limits is refused before it is read."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(limits.MEBIBYTE), b"")
        return sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks)


def _guess_encoding(path: Path) -> str:
    """The library is shown each cell that is not ASCII once, since figures and repeats drown the letters."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(limits.MEBIBYTE) + file.readline(limits.MEBIBYTE), b"")
        telling = b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLED_BLOCKS))
    cells = dict.fromkeys(cell + b" " for cell in re.split(rb'[,;\t\r\n"]', telling) if not cell.isascii())
    if encoding := chardet.detect(b"".join(cells), include_encodings=_ENCODINGS)["encoding"]:
        return encoding
    raise FairDiscoError(f"{path} is not a text table. Save it as CSV UTF-8, Excel or Parquet.")


def _read_lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.TABLE_LINE_LENGTH), ""), 1):
            if len(line) == limits.TABLE_LINE_LENGTH or "\0" in line:
                raise FairDiscoError(
                    f"{path}, row {number} has a NUL byte or over {limits.TABLE_LINE_LENGTH:,} characters. "
                    "Check that the file is a table, and save it as CSV UTF-8 or give --encoding."
                )
            yield line.lstrip("\ufeff")


def _read_delimited(path: Path, lines: int, keys: set[str], encoding: str, wanted: Wanted) -> Table:
    check_shape(path, lines - 1, 1)
    top = list(islice(_read_lines(path, encoding), HEADER_WITHIN_ROWS))

    def header_with(delimiter: str) -> Header:
        return find_header(path, list(csv.reader(top, delimiter=delimiter, skipinitialspace=True)), keys)

    delimiter = max(",;\t|", key=lambda delimiter: header_with(delimiter)[:3])
    header = header_with(delimiter)
    check_shape(path, lines - 1, header.width)
    return from_rows(path, *split_header(_read_records(path, encoding, delimiter), header.position), wanted)


def _read_records(path: Path, encoding: str, delimiter: str) -> Iterator[TextRow]:
    """Read strictly, because a quote that is never closed would swallow the rows below it."""
    number = 1
    try:
        for row in csv.reader(
            _read_lines(path, encoding), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            yield row
            number += 1
    except csv.Error as error:
        raise FairDiscoError(
            f"{path}, row {number} has a quote that does not close at the end of its cell ({error}). "
            "Close or remove it."
        ) from error


def _has_json_lines(path: Path, encoding: str) -> bool:
    """Say whether one object follows another, with no comma between them."""
    with path.open(encoding=encoding) as file:
        start = file.read(limits.TABLE_LINE_LENGTH).lstrip("\ufeff \t\n")
    first, _, rest = start.partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and rest.strip() != ""


def _read_json_document(path: Path, keys: set[str], encoding: str, wanted: Wanted) -> Table:
    # Parsed, a document takes several times its size.
    limits.check_size(path, limits.TABLE_BYTES // 4, "JSON document")
    text = path.read_text(encoding).lstrip("\ufeff")
    remedy = "Write a list with an object for each row, or one whole object on each line."
    try:
        records = list_records(json.loads(text, object_pairs_hook=partial(_refuse_repeated_keys, path)), keys)
    except FairDiscoError:
        raise
    except (ValueError, RecursionError) as error:
        raise FairDiscoError(f"{path} is not valid JSON ({cause_of(error)}). {remedy}") from error
    if records is None:
        raise FairDiscoError(f"{path} does not hold one table whose columns are of one length. {remedy}")
    return _from_records(path, lambda: records, wanted)


def _refuse_repeated_keys(path: Path, pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A key may be a row's id, and the parser would keep only the last such row."""
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise FairDiscoError(f"{path} has the key {key!r} twice in one object. Keep one.")
    return fields


def _read_json_lines(path: Path, encoding: str, wanted: Wanted) -> Table:
    def records() -> Iterator[dict[str, object]]:
        for number, line in enumerate(_read_lines(path, encoding), 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise FairDiscoError(
                    f"{path}, row {number} is not a JSON object. Write one whole object on each line."
                )
            yield record

    return _from_records(path, records, wanted)


def _from_records(path: Path, records: Callable[[], Iterable[dict[str, object]]], wanted: Wanted) -> Table:
    names: dict[str, None] = {}
    for number, record in enumerate(records(), 1):
        names.update(dict.fromkeys(record))
        check_shape(path, number, len(names))
    rows = ([cell_text(record.get(name)) for name in names] for record in records())
    return from_rows(path, list(names), enumerate(rows, 1), wanted)


TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".jsonl", ".ndjson")


def read_table(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    expected: Iterable[str] = (),
    may_be_empty: bool = False,
    encoding: str | None = None,
    wanted: Wanted = lambda _: True,
) -> Table:
    """Read a table as a person saved it. `expected` column names help to find the header below a title.

    Columns that are not `wanted` take no memory until they are asked for, which reads the file again.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the table", source)
    else:
        path, keys = Path(source), {header_key(name) for name in expected if name}
        table = _read_file(path, keys, encoding, wanted)
        table.read_again = lambda names: _read_file(path, keys, encoding, names.__contains__)
    if not (len(table) or (may_be_empty and table.columns)):
        raise FairDiscoError(
            f"There are no rows below a header in {table.name}. Check that it is the right one."
        )
    return table


def _read_file(path: Path, keys: set[str], encoding: str | None, wanted: Wanted) -> Table:
    limits.check_size(path, limits.TABLE_BYTES, "table")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise FairDiscoError(f"{path} is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    if start == b"PAR1":
        return _read_parquet(path, wanted)
    if start == b"PK\x03\x04":
        return _read_excel(path, keys, wanted)
    return _read_text_table(path, keys, wanted, encoding)


def _read_excel(path: Path, keys: set[str], wanted: Wanted) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}

            def rows(title: str) -> Iterator[TextRow]:
                sheets[title].reset_dimensions()  # Some programs record a wrong size.
                for number, row in enumerate(sheets[title].iter_rows(values_only=True)):
                    check_shape(path, number, 1)
                    yield [cell_text(cell) for cell in row]

            headers = {
                title: find_header(path, list(islice(rows(title), HEADER_WITHIN_ROWS)), keys)
                for title in sheets
            }
            title = _choose_sheet(path, headers)
            # Cells to the right of the header are notes: no separator can have gone astray in a sheet.
            header, below = split_header(rows(title), headers[title].position)
            return from_rows(path, header, ((number, row[: len(header)]) for number, row in below), wanted)
    except FairDiscoError:
        raise
    except Exception as error:  # The archive, its XML and openpyxl each raise their own kinds.
        raise FairDiscoError(
            f"{path} is not a readable Excel file ({error}). Save it as .xlsx or CSV."
        ) from error


def _choose_sheet(path: Path, headers: dict[str, Header]) -> str:
    fit = {title: (header.expected_names, min(header.width, 2)) for title, header in headers.items()}
    best = [title for title in fit if fit[title] == max(fit.values())]
    if len(best) > 1 and headers[best[0]].width:
        raise FairDiscoError(
            f"{path} has {len(best)} sheets that could be the table: {listing(map(repr, best))}. "
            "Save the right one as a file of its own."
        )
    return best[0]


def _read_parquet(path: Path, wanted: Wanted) -> Table:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            about = file.metadata
            check_shape(path, about.num_rows, about.num_columns)
            _check_unpacked(
                path, sum(about.row_group(part).total_byte_size for part in range(about.num_row_groups))
            )
            header = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            names = [name for name in header if wanted(_name_column(name))]
            batches, filled, size = [], [np.zeros(0, dtype=bool)], 0
            # A repeated value is stored once, so the true size shows only on reading.
            for batch in file.iter_batches(batch_size=512, columns=header):
                _check_unpacked(path, size := size + batch.nbytes)
                valid = [column.is_valid().to_numpy(zero_copy_only=False) for column in batch.columns]
                filled.append(np.any(valid, axis=0))
                batches.append(batch.select(names).filter(filled[-1]))
            kept = pa.Table.from_batches(batches, file.schema_arrow.empty_table().select(names).schema)
            # Integers with gaps would otherwise become floats, and long ids would lose digits.
            frame = kept.to_pandas(integer_object_nulls=True, ignore_metadata=True)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise FairDiscoError(
            f"{path} is not a readable Parquet file ({error}). Fetch or save it again."
        ) from error
    return _build_table(str(path), frame, np.flatnonzero(np.concatenate(filled)) + 1, header)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    check_shape(name, *frame.shape)
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    cells = frame.reset_index(index_names) if index_names else frame
    filled = cells.notna().any(axis="columns").to_numpy()
    return _build_table(
        name, cells if filled.all() else cells[filled], np.flatnonzero(filled) + 1, cells.columns
    )


def _check_unpacked(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise FairDiscoError(
            f"{path} unpacks to at least {size / limits.MEBIBYTE:,.0f} MiB; the limit is "
            f"{limits.TABLE_BYTES / limits.MEBIBYTE:,.0f} MiB. Keep only the columns that are needed."
        )
