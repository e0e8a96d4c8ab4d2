"""The file of pairs, which a search adds to and its user edits."""

import csv
import json
import logging
from pathlib import Path

import pandas as pd

from fairdisco_hub.duplicates.by_embedding import COLUMNS
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output, write_file
from fairdisco_hub.tables import read_table, spreadsheet_text

log = logging.getLogger(__name__)

PAIRS_MARK = rb"\A" + ",".join(COLUMNS).encode()
_HISTORY_MARK = rb"\A\["


def write_duplicates(pairs: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Add a search's new pairs to `path`, and return its pairs less those that the user deleted there.

    Lines that are in the file stay as they are. A hidden file beside it lists the pairs that searches have
    found, which tells a deleted pair from a new one.
    """
    check_output(path, PAIRS_MARK)
    found, history = _name_pairs(pairs["a"], pairs["b"]), path.with_name(f".{path.name}.found")
    check_output(history, _HISTORY_MARK)
    text = ",".join(COLUMNS) + "\n"
    listed: set[str] = set()
    offered: set[str] = set()
    if path.exists():
        text, listed = _read_pairs(path)
        offered = _read_history(history, path, unlisted=len(set(found) - listed))
    is_listed, was_offered = found.isin(listed), found.isin(offered)
    new = pairs[~is_listed & ~was_offered].map(
        lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell
    )
    if len(new) or not path.exists():
        added_columns = len(next(csv.reader(text.splitlines()))) - len(COLUMNS)
        new = new.reindex(columns=[*COLUMNS, *range(added_columns)])
        ending = "\r\n" if "\r\n" in text else "\n"
        text += "" if text.endswith("\n") else ending
        write_file(path, text + new.to_csv(index=False, header=False, lineterminator=ending))
    write_file(history, json.dumps(sorted(offered | set(found))))
    if deleted := int((was_offered & ~is_listed).sum()):
        log.info("Pairs that were deleted from %s, and stay out of it: %d.", path, deleted)
    return pairs[is_listed | ~was_offered]


def _name_pairs(one: pd.Series, other: pd.Series) -> pd.Series:
    keys = ["\t".join(sorted(pair)) for pair in zip(one, other, strict=True)]
    return pd.Series(keys, index=one.index, dtype=object)


def _read_pairs(path: Path) -> tuple[str, set[str]]:
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise FairDiscoError(f"{path} is not UTF-8, so nothing can be added. Save it as UTF-8.") from error
    table = read_table(path, expected=("a", "b"), may_be_empty=True)
    return text, set(_name_pairs(table.identifiers("a"), table.identifiers("b")))


def _read_history(history: Path, path: Path, unlisted: int) -> set[str]:
    try:
        return set(json.loads(history.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        if not unlisted:
            return set()
        raise FairDiscoError(
            f"The search found {unlisted:,} pairs that {path} lacks, and without {history.name} beside it "
            "nothing says whether you deleted them. It is left as it is: remove it, or write to another file."
        ) from error
