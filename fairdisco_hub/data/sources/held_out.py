"""The split that a user has made already: in a column, in lists beside the table, or in folders."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fairdisco_hub.data.columns import Columns, list_distinct_columns
from fairdisco_hub.data.locating import count_common_folders, file_stem
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splits import NEW_SPLIT, NOT_IN_SPLIT, SPLIT_SPELLINGS, read_split_names
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.settings import SPLITS
from fairdisco_hub.tables import BLANKS, TABLE_SUFFIXES, Table, header_words, read_table
from fairdisco_hub.tables.columns import (
    ID_ALIASES,
    IMAGE_ALIASES,
    SPLIT_ALIASES,
    SPLIT_HEADER_WORDS,
    link_kind,
)

_SPLIT_OF_WORD = {
    **{word: split for word, split in SPLIT_SPELLINGS.items() if word},
    **dict.fromkeys(("holdout", "heldout", "held", "hold", "testset"), "test"),
    **dict.fromkeys(("eval", "valset", "tuning"), "validation"),
    "trainset": "train",
    "trainval": "train",
}
_FILLERS = {
    *("is", "in", "for", "out", "set", "split", "subset", "data", "image", "images", "img", "imgs", "photos"),
    *("input", "id", "ids", "list", "files", "labels", "patients", "external", "internal", "final", "flag"),
}
_YES, _NO = {"true", "1", "yes", "y", "x", "t"}, {"false", "0", "no", "n", "f", ""}
_MOST_SPLIT_NAMES = 12
_WAY_OUT = f"or have a new split made with --split {NEW_SPLIT}"


class OwnSplit(NamedTuple):
    splits: pd.Series
    """For each of the source's rows."""
    kind: str
    """What records call it."""
    origin: str


def keep_own_split(source: Source, columns: Columns, positions: pd.Index, path: Path | None) -> None:
    """Give `source` the split that its user made. `positions` are its rows' in the table at `path`."""
    options = columns.options
    if options.split is not None or options.protocol == "all":
        return
    if options.protocol != "in-domain":
        with suppress(FairDiscoError):  # A split that is not used need not be sound.
            if own := _find_own_split(source, columns, positions, path):
                source.notes.append(f"{options.protocol} takes the place of the split given by {own.origin}.")
    elif own := _find_own_split(source, columns, positions, path):
        source.rows["given"], source.given_by = own.splits, own.kind
        if not columns.table.matching(SPLIT_ALIASES):
            source.notes.append(
                f"The split is kept as given by {own.origin}. --split {NEW_SPLIT} makes another."
            )


def _find_own_split(
    source: Source, columns: Columns, positions: pd.Index, path: Path | None
) -> OwnSplit | None:
    stated = [
        own._replace(splits=own.splits.iloc[positions].reset_index(drop=True))
        for own in _read_columns(columns.table)
    ]
    stated += _read_lists(source, path, columns.options.encoding) if path else []
    for other in stated[1:]:
        if (differing := (stated[0].splits == "test") != (other.splits == "test")).any():
            raise FairDiscoError(
                f"Two splits disagree on whether {differing.sum():,} rows of {columns.table.name} are test "
                f"rows: {stated[0].origin}, and {other.origin}. Remove one, give one as --split FILE, "
                f"{_WAY_OUT}."
            )
    # Files often stay in the folders of an older split, so what is written down comes first.
    return stated[0] if stated else _read_folders(source.rows, columns)


def find_split_columns(table: Table) -> list[str]:
    """List the columns that hold a split."""
    distinct = list_distinct_columns(table)
    return [
        column for column in distinct if _find_flagged_split(table, column) or _holds_splits(table, column)
    ]


def _name_split(name: str) -> str | None:
    """Say which one split a name speaks of, as `ISIC_2019_Training_Input` does."""
    splits = {_SPLIT_OF_WORD[word] for word in header_words(name) if word in _SPLIT_OF_WORD}
    return "train" if splits == {"train", "validation"} else splits.pop() if len(splits) == 1 else None


def _says_only_split(name: str) -> bool:
    return all(word in _SPLIT_OF_WORD or word in _FILLERS or word.isdigit() for word in header_words(name))


def name_splits(names: Iterable[str]) -> dict[str, str]:
    """Find the names of splits. `patch test` and `test_results` are none, unless a training set is named."""
    found = {name: split for name in names if (split := _name_split(name))}
    if "train" in found.values() and len(set(found.values())) > 1:
        return found
    return {name: split for name, split in found.items() if _says_only_split(name)}


def _read_columns(table: Table) -> Iterator[OwnSplit]:
    if headed := table.find("split", SPLIT_ALIASES, flag=""):
        yield OwnSplit(read_split_names(table, headed), "split column", f"the column {headed!r}")
    flags = {}
    for column in (column for column in find_split_columns(table) if column != headed):
        if split := _find_flagged_split(table, column):
            flags[column] = split
            continue
        text = table.text(column)
        blanks = {value: NOT_IN_SPLIT for value in text.unique() if value.lower() in BLANKS}
        splits = text.map(name_splits(text.unique()) | blanks)
        remedy = f"Write train, validation or test in every row, {_WAY_OUT}."
        table.refuse(splits.isna(), column, f"{{value}} is not a split, as other values there are. {remedy}")
        yield OwnSplit(splits, "split column", f"the column {column!r}")
    # Alone, `is_valid` may say that a photograph is fit for use.
    if {"train", "test"} & set(flags.values()):
        splits = pd.Series("train" if "train" not in flags.values() else "test", index=range(len(table)))
        if {"train", "test"} <= set(flags.values()):
            splits[:] = NOT_IN_SPLIT
        for split in SPLITS:
            for column in (column for column in flags if flags[column] == split):
                is_marked = table.text(column).str.lower().isin(_YES)
                if split != "validation" or is_marked.mean() < 0.5:
                    splits[is_marked] = split
        yield OwnSplit(splits, "split column", f"the column {' and '.join(map(repr, flags))}")


def _find_flagged_split(table: Table, column: str) -> str | None:
    """Say which split a column of yes and no marks, as `is_test` does."""
    if not (_name_split(column) and _says_only_split(column)):
        return None
    values = set(table.text(column).str.lower().unique())
    return _name_split(column) if values <= _YES | _NO and values & _YES and values & _NO else None


def _holds_splits(table: Table, column: str) -> bool:
    values = table.text(column).unique()
    if len(values) > _MOST_SPLIT_NAMES:
        return False
    splits = set(name_splits(values).values())
    is_headed = bool(SPLIT_HEADER_WORDS & set(header_words(column)))
    return len(splits) > 1 or (is_headed and splits == {"test"} and len(values) > 1)


def _read_lists(source: Source, path: Path, encoding: str | None) -> list[OwnSplit]:
    """Read `split.csv`, and `train.csv` and `test.csv`, beside the table or in a folder `splits` there."""
    if _name_split(path.stem) and _says_only_split(path.stem):
        return []  # The table is one split itself, and the others' rows are not in it.
    files = [
        file
        for pattern in ("*", "[sS]plit/*", "[sS]plits/*")
        for file in sorted(path.parent.glob(pattern))
        if file.suffix.lower() in (*TABLE_SUFFIXES, ".txt") and file != path and file.name[0] not in ".~"
    ]
    found = [
        _read_split_list(source, _read_list(file, encoding), file.name)
        for file in files
        if {"split", "splits"} & set(words := header_words(file.stem))
        and not _name_split(file.stem)
        and set(words) <= {"splits", *_FILLERS, *_SPLIT_OF_WORD}
    ]
    named = name_splits(file.stem for file in files)
    lists = {file: named[file.stem] for file in files if file.stem in named}
    return [*found, *_read_list_for_each(source, lists, encoding)]


def _read_list(file: Path, encoding: str | None) -> Table:
    return read_table(file, expected=(*ID_ALIASES, *IMAGE_ALIASES), may_be_empty=True, encoding=encoding)


def _read_split_list(source: Source, table: Table, name: str) -> OwnSplit:
    stated = next(_read_columns(table), None)
    parts = {split: table.taking(stated.splits == split) for split in SPLITS} if stated else {}
    marks = {split: _mark_listed_rows(source, part, table) for split, part in parts.items()}
    if not any(marked.any() for marked in marks.values()):
        raise FairDiscoError(
            f"{table.name} lies beside the table, and gives none of its rows a split. Give it a column `id` "
            f"of the table's ids and a column `split`, move it, {_WAY_OUT}."
        )
    return OwnSplit(_merge_marks(source, marks, name, NOT_IN_SPLIT), "split beside the table", name)


def _read_list_for_each(source: Source, lists: dict[Path, str], encoding: str | None) -> list[OwnSplit]:
    marks: dict[str, pd.Series] = {}
    for file, split in lists.items():
        table = _read_list(file, encoding)
        if (marked := _mark_listed_rows(source, table, table)).any():
            marks[split] = marked | marks.get(split, False)
        elif split == "test" and not table.matching([*ID_ALIASES, *IMAGE_ALIASES]):
            raise FairDiscoError(
                f"{table.name} lies beside the table, and has no column that says which rows it holds out. "
                f"Give it a column `id` of the table's ids, move it, {_WAY_OUT}."
            )
    if not marks or (set(marks) == {"train"} and marks["train"].all()):
        return []
    origin = listing(file.name for file in lists)
    splits = _merge_marks(source, marks, origin, NOT_IN_SPLIT if "train" in marks else "train")
    return [OwnSplit(splits, "split beside the table", origin)]


def _merge_marks(source: Source, marks: dict[str, pd.Series], origin: str, rest: str) -> pd.Series:
    splits = pd.Series(rest, index=source.rows.index, dtype=object)
    for split in (split for split in SPLITS if split in marks):
        if split == "test" and (twice := marks[split] & marks.get("train", False)).any():
            raise FairDiscoError(
                f"{twice.sum():,} rows, such as {source.rows['id'][twice].iloc[0]!r}, are both training and "
                f"test rows by {origin}. List each row once, {_WAY_OUT}."
            )
        splits[marks[split]] = split
    return splits


def _mark_listed_rows(source: Source, part: Table, whole: Table) -> pd.Series:
    """Mark the rows that `part` of a list names: by image, else by id, else by patient or the like."""
    headers = [*whole.matching(IMAGE_ALIASES), *whole.matching(ID_ALIASES), *filter(link_kind, whole.columns)]
    # A plain list has no header, so that its first name was read as one.
    is_plain = not headers and len(whole.columns) == 1
    own = read_table(source.table)
    for header in headers or whole.columns[:1]:
        names = pd.Series([*part.identifiers(header), *([header] if is_plain else [])], dtype=str)
        names = names[names != ""]
        same = [own.identifiers(column) for column in own.matching([header])]
        is_image = not link_kind(header)
        for mine in (*same, *((source.rows["id"], source.rows["image"]) if is_image else ())):
            if (marked := _mark_among(mine, names, by_stem=is_image)).any():
                return marked
    return pd.Series(False, index=source.rows.index)


def _mark_among(mine: pd.Series, names: pd.Series, *, by_stem: bool) -> pd.Series:
    """Mark which of `mine` are among `names`: whole, or else by a file's stem that only one of them has."""
    mine, names = (one.str.casefold().str.replace("\\", "/") for one in (mine, names))
    if not by_stem:
        return mine.isin(names)
    stems, others = mine.map(file_stem), names[~names.isin(mine)].map(file_stem)
    shared = stems.duplicated(keep=False)
    if (unclear := shared & stems.isin(others)).any():
        raise FairDiscoError(
            f"A list beside the table names {stems[unclear].iloc[0]!r}, which fits several rows. "
            f"Write it as the table does, {_WAY_OUT}."
        )
    return mine.isin(names) | stems.isin(others)


def _read_folders(rows: pd.DataFrame, columns: Columns) -> OwnSplit | None:
    present = rows["path"].notna()
    places = [columns.finder.list_folders(path) for path in rows["path"][present]]
    depth = count_common_folders(places)
    below = {place: place[depth:] for place in set(places)}
    named = name_splits({folder for folders in below.values() for folder in folders})
    if not set(named.values()) - {"train"}:
        return None

    def find_split(folders: Sequence[str]) -> str | None:
        return next((named[folder] for folder in reversed(folders) if folder in named), None)

    # A row whose file is missing is reported as that, in whichever split it is.
    splits = rows["image"].map(lambda name: find_split(name.replace("\\", "/").split("/")[:-1]) or "train")
    splits = splits.astype(object)
    splits[present] = [find_split(below[place]) for place in places]
    if "train" in named.values() and splits.isna().any():
        raise FairDiscoError(
            f"Most images lie in folders of splits ({listing(sorted(named))}), but {splits.isna().sum():,} "
            f"do not, such as {rows['image'][splits.isna()].iloc[0]!r}. Move them into one, add a column "
            f"`split`, {_WAY_OUT}."
        )
    origin = f"the folders of {' and '.join(sorted(set(named.values())))} images"
    return OwnSplit(splits.fillna("train"), "folder layout", origin)
