"""A table whose columns are read by what they mean, and whose faults are named by row and column."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy

import numpy as np
import pandas as pd
import pyarrow as pa

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import spellings
from fairdisco_hub.tables.spellings import header_key, label_key

_SPACES = " \0\t\r\n\u00a0\u202f\u3000\u200b\ufeff"


def map_values(values: pd.Series, new: Mapping[str, str | None]) -> pd.Series:
    """Give each value's entry in `new`, or None. Rows share strings, where `Series.map` would copy them."""
    codes, distinct = pd.factorize(values)
    entries = np.array([*map(new.get, distinct), None], dtype=object)
    return pd.Series(entries[codes], index=values.index, dtype=object, copy=False)


class Table:
    """Named columns. Series come back with a RangeIndex; `row_numbers` are the rows as the user sees them."""

    def __init__(self, name: str, cells: pd.DataFrame, row_numbers: np.ndarray, columns: list[str]) -> None:
        self.name = name
        self.columns = columns
        self.all_rows = len(row_numbers)
        """How many rows it had before any were chosen."""
        self.notes: list[str] = []
        """What was guessed in reading the file, and which rows were left out."""
        self.read_again: Callable[[set[str]], Table] | None = None
        """For a file, gives the columns of these names, which `cells` need not hold."""
        self._cells = dict(cells.items())
        self._row_numbers = row_numbers
        # For a column from another file: its name there, and that file's name and row numbers.
        self._joined: dict[str, tuple[str, str, np.ndarray]] = {}
        # Shared by the columns, so that labels and predictions come back in one spelling.
        self._spelling_of_key: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._row_numbers)

    def taking(self, kept: pd.Series | np.ndarray, *notes: str) -> "Table":
        """Keep the rows for which `kept` is true, under their old numbers. `notes` say why."""
        kept, table = np.asarray(kept, dtype=bool), copy(self)
        table.notes = [*self.notes, *notes]
        if not kept.all():
            table._cells = {name: cells[kept].reset_index(drop=True) for name, cells in self._cells.items()}
            table._row_numbers = self._row_numbers[kept]
            table._joined = {
                name: (own, file, rows[kept]) for name, (own, file, rows) in self._joined.items()
            }
        return table

    def joining(self, other: "Table", places: np.ndarray, names: Mapping[str, str], *notes: str) -> "Table":
        """Add the cells of `other` in the rows at `places`. `names` gives each new column's name there."""
        table, rows = self.taking(np.ones(len(self)), *notes), other._row_numbers[places]
        for name, own in names.items():
            table = table.with_column(name, other._column(own).take(places).reset_index(drop=True))
        table._joined = {name: (own, other.name, rows) for name, own in names.items()}
        return table

    def load(self, columns: Iterable[str]) -> None:
        """Fetch, in one pass over the file, those of `columns` that are not in memory."""
        if (lacking := set(columns) - set(self._cells)) and self.read_again:
            whole = self.read_again(lacking)
            self._cells |= whole.taking(np.isin(whole._row_numbers, self._row_numbers))._cells

    def release(self, *columns: str | None) -> None:
        """Free the memory of a file's columns that have served."""
        if self.read_again:
            for column in set(columns) - set(self._joined):
                self._cells.pop(column or "", None)
            pa.default_memory_pool().release_unused()

    def where(self, position: int, column: str) -> str:
        own, file, rows = self._joined.get(column, (column, self.name, self._row_numbers))
        return f"{file}, row {rows[position]}, column {own!r}"

    def matching(self, aliases: Sequence[str]) -> list[str]:
        """List the columns that are one of `aliases`, in any spelling."""
        keys = {header_key(alias) for alias in aliases}
        return [column for column in self.columns if header_key(column) in keys]

    def list_by_alias(self, aliases: Sequence[str]) -> list[str]:
        """List the matching columns in the order of `aliases`."""
        return [column for alias in aliases for column in self.matching([alias])]

    def find(self, role: str, aliases: Sequence[str], *, given: str | None = None, flag: str) -> str | None:
        """Find the one column that plays `role`: the one `given` with `flag`, else the one among `aliases`.

        `flag` is empty where no flag names the column.
        """
        found = self.matching(aliases if given is None else [given])
        if given in found and self.columns.count(given) == 1:
            return given
        if len(found) > 1:
            choose = flag and len(set(found)) > 1
            raise FairDiscoError(
                f"{self.name} has several columns that could be the {role}: {listing(map(repr, found))}. "
                + (f"Choose one with {flag}." if choose else "Rename or remove all but one.")
            )
        if not found and given is not None:
            raise FairDiscoError(
                f"{self.name} has no column {given!r}. Give {flag} one of: {listing(self.columns, 30)}."
            )
        return found[0] if found else None

    def require(self, role: str, aliases: Sequence[str], *, given: str | None = None, flag: str) -> str:
        """Find a column that must be there."""
        if (found := self.find(role, aliases, given=given, flag=flag)) is None:
            raise FairDiscoError(
                f"{self.name} has no {role} column. Its columns are: {listing(self.columns, 30)}. "
                + (f"Name it with {flag}." if flag else f"Head it {aliases[0]!r}.")
            )
        return found

    def with_column(self, name: str, cells: pd.Series) -> "Table":
        table = copy(self)
        table._cells = self._cells | {name: cells}
        table.columns = self.columns if name in self.columns else [*self.columns, name]
        return table

    def without(self, columns: Collection[str]) -> "Table":
        """Hide some columns from those who look for one by its header."""
        table = copy(self)
        table.columns = [name for name in self.columns if name not in columns]
        return table

    def text(self, column: str) -> pd.Series:
        """Read stripped text, '' for a blank cell."""
        cells = self._column(column)
        if not isinstance(cells.dtype, pd.StringDtype):
            cells = pd.Series([spellings.cell_text(cell) for cell in cells.tolist()], dtype=str)
        stripped = (cells.fillna("") if cells.hasnans else cells).astype(str)
        if stripped.str.contains(f"^[{_SPACES}]|[{_SPACES}]$").any():
            stripped = stripped.str.strip(_SPACES)
        # Two ways of making a spreadsheet keep text as it is: '=text and ="007".
        if stripped.str.startswith(("'", '="')).any():
            stripped = stripped.str.replace(r"""^'('*[=+\-@])""", r"\1", regex=True)
            stripped = stripped.str.replace(r'^="(\w*)"$', r"\1", regex=True)
        return stripped

    def identifiers(self, column: str) -> pd.Series:
        """Read text that may repeat or be blank, such as a patient's id. Leading zeros are kept."""
        text = self.text(column)
        self.refuse(
            text.str.fullmatch(r"\d[.,]\d+E\+\d+"),
            column,
            "{value} is an id that a spreadsheet rounded. Import the column as text and save it again.",
        )
        missing = text.isin(["NA", "N/A", "#N/A", "n/a", "nan", "NaN", "null", "NULL", "None", "unknown"])
        # Each step would copy the column, and few tables need either.
        if missing.any():
            text = text.mask(missing, "")
        if text.str.endswith((".0", ",0")).any():
            text = text.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
        return text

    def ids(self, column: str) -> pd.Series:
        ids = self.identifiers(column)
        self.refuse(ids == "", column, "the id is blank. Fill it in or remove the row.")
        self.refuse_repeats(ids, column, "id")
        return ids

    def labels(self, column: str, remedy: str = "Give a column of classes.") -> pd.Series:
        """Read classes in lower case, each in its commonest spelling."""
        text = self.text(column)
        # More values than this cannot be classes, and the first of them are enough to say why.
        sample = text.value_counts().index[: 20 * limits.CLASSES]
        tidy = {value: spellings.tidy_label(value) for value in sample}
        self.refuse(
            text.isin([value for value in sample if tidy[value] in spellings.BLANKS]),
            column,
            "the class is blank. Fill it in or remove the row.",
        )
        self.refuse(
            text.isin([value for value in sample if 0 < abs(spellings.parse_number(tidy[value]) or 0) < 1]),
            column,
            "{value} is a probability or a score, where a class belongs. " + remedy,
        )
        return map_values(text, self.one_spelling(text, column, limits.CLASSES, "classes")).astype(str)

    def numbers(self, column: str) -> np.ndarray:
        """Read finite numbers, with a decimal point, a decimal comma or a per cent sign."""
        cells = self._column(column)
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
            fault = "the cell is empty or NaN, and not a number. Mend it or remove the row."
            self.refuse(np.isnan(values), column, fault)
        else:
            text = self.text(column)
            if text.str.contains("[\uff05-\uff19]").any():  # Full-width digits, from an East Asian keyboard.
                text = text.str.normalize("NFKC")
            plain = text.str.rstrip("%" + _SPACES).str.replace(",", ".").str.replace("\u2212", "-")
            numeric = plain.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
            values = plain.where(numeric, "nan").astype(float).to_numpy() / np.where(
                text.str.endswith("%"), 100, 1
            )
        self.refuse(~np.isfinite(values), column, "{value} is not a number. Mend it or remove the row.")
        return values

    def lists(self, column: str) -> np.ndarray | None:
        """Read [rows, length] from a column with a list of numbers in each cell; None for any other."""
        cells = self._column(column)
        first = spellings.cell_text(cells.iloc[0]).strip(_SPACES)
        printed = first.startswith(("[", "tensor(", "array(")) and len(spellings.parse_numbers(first))
        if not (np.ndim(cells.iloc[0]) or printed):
            return None
        # Printing an array would round its numbers.
        lists = [
            np.ravel(cell) if np.ndim(cell) else spellings.parse_numbers(spellings.cell_text(cell))
            for cell in cells
        ]
        self.refuse(
            [len(one) != len(lists[0]) or not len(one) for one in lists],
            column,
            "{value} is not a list with one number for each class. Mend it or remove the row.",
        )
        try:
            values = np.array(lists, dtype=float)
        except (TypeError, ValueError):
            return None
        self.refuse(
            ~np.isfinite(values).all(axis=1), column, "{value} lacks a number. Mend it or remove the row."
        )
        return values

    def refuse(self, faulty: pd.Series | np.ndarray | list[bool], column: str, message: str) -> None:
        """Raise for the first faulty row, if there is one. `{value}` in the message stands for its cell."""
        positions = np.flatnonzero(np.asarray(faulty, dtype=bool))
        if len(positions):
            value = self.text(column).iloc[positions[0]][:80]
            rest = f" The same goes for {len(positions) - 1:,} more." if len(positions) > 1 else ""
            raise FairDiscoError(
                f"{self.where(positions[0], column)}: {message.replace('{value}', repr(value))}{rest}"
            )

    def refuse_repeats(
        self, values: pd.Series, column: str, what: str, remedy: str = "Keep one row for each image."
    ) -> None:
        repeated = values.duplicated() & values.notna()
        if repeated.any():
            first = self._row_numbers[np.argmax(values == values[repeated].iloc[0])]
            message = f"the {what} {{value}} is repeated from row {first}. {remedy}"
            self.refuse(repeated, column, message)

    def _column(self, column: str) -> pd.Series:
        if self.columns.count(column) > 1:
            raise FairDiscoError(f"{self.name} has two columns named {column!r}. Rename or remove one.")
        self.load([column])
        return self._cells[column]

    def one_spelling(self, text: pd.Series, column: str, limit: int, plural: str) -> dict[str, str]:
        """Give each value of `text` in the commonest of its spellings."""
        counts = text.value_counts()
        self.check_count(len(counts) // 20, len(counts), column, limit, plural)
        uses: Counter[str] = Counter()
        for value, count in counts.items():
            uses[spellings.tidy_label(value)] += count
        keys = {spelling: label_key(spelling) for spelling in uses}
        distinct = len(set(keys.values()))
        self.check_count(distinct, distinct, column, limit, plural)
        for spelling in sorted(uses, key=lambda spelling: (-uses[spelling], spelling)):
            self._spelling_of_key.setdefault(keys[spelling], spelling)
        return {value: self._spelling_of_key[label_key(value)] for value in counts.index}

    def check_count(self, at_least: int, values: int, column: str, limit: int, plural: str) -> None:
        if at_least > limit:
            raise FairDiscoError(
                f"{self.name}, column {column!r} has {values:,} different values, and the limit is "
                f"{limit:,} {plural}. Check that it is the right column, or merge its values."
            )
