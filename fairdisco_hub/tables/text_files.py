"""Tables that are text: CSV, TSV and JSON Lines."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import chardet

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.tables.rows import (
    HEADER_WITHIN_ROWS,
    Header,
    Row,
    Wanted,
    check_shape,
    find_header,
    from_rows,
    split_header,
)
from fairdisco_hub.tables.spellings import cell_text
from fairdisco_hub.tables.table import Table

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932", "gb18030")
_SAMPLED_BLOCKS = 4


def read_text_table(path: Path, keys: set[str], wanted: Wanted, given: str | None) -> Table:
    lines = _count_lines(path)
    check_shape(path, lines - 1, 1)
    encoding = given or _guessed_encoding(path)
    try:
        if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            table = _read_json_lines(path, lines, encoding, wanted)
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
    """So that a table past the limits is refused at once, and not after reading up to them."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(limits.MEBIBYTE), b"")
        return sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks)


def _guessed_encoding(path: Path) -> str:
    """The library is shown each cell that is not ASCII once, since figures and repeats drown the letters."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(limits.MEBIBYTE) + file.readline(limits.MEBIBYTE), b"")
        telling = b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLED_BLOCKS))
    cells = dict.fromkeys(cell + b" " for cell in re.split(rb'[,;\t\r\n"]', telling) if not cell.isascii())
    if encoding := chardet.detect(b"".join(cells), include_encodings=_ENCODINGS)["encoding"]:
        return encoding
    raise FairDiscoError(f"{path} is not a text table. Save it as CSV UTF-8, Excel or Parquet.")


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.TABLE_LINE_LENGTH), ""), 1):
            if len(line) == limits.TABLE_LINE_LENGTH or "\0" in line:
                raise FairDiscoError(
                    f"{path}, row {number} has a NUL byte or over {limits.TABLE_LINE_LENGTH:,} characters. "
                    "Check that the file is a table, and save it as CSV UTF-8 or give --encoding."
                )
            yield line.lstrip("\ufeff")


def _read_delimited(path: Path, lines: int, keys: set[str], encoding: str, wanted: Wanted) -> Table:
    top = list(islice(_lines(path, encoding), HEADER_WITHIN_ROWS))

    def header_with(delimiter: str) -> Header:
        return find_header(path, list(csv.reader(top, delimiter=delimiter, skipinitialspace=True)), keys)

    delimiter = max(",;\t|", key=lambda delimiter: header_with(delimiter)[:3])
    header = header_with(delimiter)
    check_shape(path, lines - 1, header.width)
    return from_rows(path, *split_header(_records(path, encoding, delimiter), header.position), wanted)


def _records(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    """Strictly, because a quote that is never closed would swallow the rows below it without a word."""
    number = 1
    try:
        for row in csv.reader(
            _lines(path, encoding), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            yield row
            number += 1
    except csv.Error as error:
        raise FairDiscoError(
            f"{path}, row {number} has a quote that does not close at the end of its cell ({error}). "
            "Close or remove it."
        ) from error


def _read_json_lines(path: Path, lines: int, encoding: str, wanted: Wanted) -> Table:

    def records() -> Iterator[dict[str, object]]:
        for number, line in enumerate(_lines(path, encoding), 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise FairDiscoError(
                    f"{path}, row {number} is not a JSON object. Write one whole object on each line."
                )
            yield record

    names: dict[str, None] = {}
    for record in records():
        names.update(dict.fromkeys(record))
        check_shape(path, lines, len(names))
    rows = ([cell_text(record.get(name)) for name in names] for record in records())
    return from_rows(path, list(names), enumerate(rows, 1), wanted)
