"""CSV, TSV, Excel, Parquet, JSON Lines and DataFrames, each into a `Table`."""

import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables.rows import (
    HEADER_WITHIN_ROWS,
    Header,
    Row,
    Wanted,
    check_shape,
    column_name,
    find_header,
    from_rows,
    named_columns,
    split_header,
)
from fairdisco_hub.tables.spellings import cell_text, header_key
from fairdisco_hub.tables.table import Table
from fairdisco_hub.tables.text_files import read_text_table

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
    return read_text_table(path, keys, wanted, encoding)


def _read_excel(path: Path, keys: set[str], wanted: Wanted) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}

            def rows(title: str) -> Iterator[Row]:
                sheets[title].reset_dimensions()  # Some programs record a wrong size.
                for number, row in enumerate(sheets[title].iter_rows(values_only=True)):
                    check_shape(path, number, 1)
                    yield [cell_text(cell) for cell in row]

            headers = {
                title: find_header(path, list(islice(rows(title), HEADER_WITHIN_ROWS)), keys)
                for title in sheets
            }
            title = _only_sheet(path, headers)
            # Cells to the right of the header are notes: no separator can have gone astray in a sheet.
            header, below = split_header(rows(title), headers[title].position)
            return from_rows(path, header, ((number, row[: len(header)]) for number, row in below), wanted)
    except FairDiscoError:
        raise
    except Exception as error:  # The archive, its XML and openpyxl each raise their own kinds.
        raise FairDiscoError(
            f"{path} is not a readable Excel file ({error}). Save it as .xlsx or CSV."
        ) from error


def _only_sheet(path: Path, headers: dict[str, Header]) -> str:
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
            names = [name for name in header if wanted(column_name(name))]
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
    return named_columns(str(path), frame, np.flatnonzero(np.concatenate(filled)) + 1, header)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    check_shape(name, *frame.shape)
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    cells = frame.reset_index(index_names) if index_names else frame
    filled = cells.notna().any(axis="columns").to_numpy()
    return named_columns(
        name, cells if filled.all() else cells[filled], np.flatnonzero(filled) + 1, cells.columns
    )


def _check_unpacked(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise FairDiscoError(
            f"{path} unpacks to at least {size / limits.MEBIBYTE:,.0f} MiB; the limit is "
            f"{limits.TABLE_BYTES / limits.MEBIBYTE:,.0f} MiB. Keep only the columns that are needed."
        )
