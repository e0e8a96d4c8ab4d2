"""A table whose columns are read by what they mean, and whose faults are named by row and column."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import scales, spellings
from fairdisco_hub.tables.spellings import header_key, label_key

GROUP_ALIASES = (
    "group",
    "skin_type",
    "skin_tone",
    "fitzpatrick",
    "fitzpatrick_scale",
    "fitzpatrick_type",
    "fitzpatrick_skin_type",
    "fitspatrick",  # As PAD-UFES-20 spells it.
    "fst",
    "phototype",
)
PATIENT_ALIASES = ("patient", "patient_id", "subject", "subject_id")

_SPACES = " \0\t\r\n\u00a0\u202f\u3000\u200b\ufeff"
_MONTH = r"(?:jan|feb|f[eé]v|m[aä]r|mrz|apr|avr|abr|ma[iy]|jun|juin|ene|gen|mag|giu)[a-zé]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}(?:[ t].*)?"
    rf"|\d{{1,2}}[-/. ]+{_MONTH}(?:[-/. ]+\d+)?|{_MONTH}[-/. ]+\d+"
)
_LIST = re.compile(
    r"(?:tensor|array)?[(\[]+\s*(?:np\.\w+\()?[+-]?\.?\d[^\]]*\]+(?:[^\]]*\))?|\([\d.e+\s,-]+\)"
)
_DATE_SERIAL = re.compile(r"4\d{4}")


def recoded(values: pd.Series, new: Mapping[str, str | None]) -> pd.Series:
    """Each value's entry in `new`, or None. Rows share their strings, where `Series.map` would copy them."""
    codes, distinct = pd.factorize(values)
    entries = np.array([*map(new.get, distinct), None], dtype=object)
    return pd.Series(entries[codes], index=values.index, dtype=object, copy=False)


class Table:
    """Named columns. Series come back with a RangeIndex; `row_numbers` are the rows as the user sees them."""

    def __init__(self, name: str, cells: pd.DataFrame, row_numbers: np.ndarray, columns: list[str]) -> None:
        self.name = name
        self.columns = columns
        self.notes: list[str] = []
        """What had to be guessed in reading the file."""
        self.read_again: Callable[[set[str]], Table] | None = None
        """For a file, gives the columns of these names, which `cells` need not hold."""
        self._cells = dict(cells.items())
        self._row_numbers = row_numbers
        # Shared by the columns, so that labels and predictions come back in one spelling.
        self._spelling_of_key: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._row_numbers)

    def taking(self, kept: pd.Series | np.ndarray) -> "Table":
        """The rows for which `kept` is true, under their old numbers."""
        kept, table = np.asarray(kept, dtype=bool), copy(self)
        if not kept.all():
            table._cells = {name: cells[kept].reset_index(drop=True) for name, cells in self._cells.items()}
            table._row_numbers = self._row_numbers[kept]
        return table

    def load(self, columns: Iterable[str]) -> None:
        """Fetch, in one pass over the file, those of `columns` that are not in memory."""
        if (lacking := set(columns) - set(self._cells)) and self.read_again:
            whole = self.read_again(lacking)
            self._cells |= whole.taking(np.isin(whole._row_numbers, self._row_numbers))._cells

    def release(self, *columns: str | None) -> None:
        """Free the memory of a file's columns that have served."""
        if self.read_again:
            for column in columns:
                self._cells.pop(column or "", None)

    def where(self, position: int, column: str) -> str:
        return f"{self.name}, row {self._row_numbers[position]}, column {column!r}"

    def matching(self, aliases: Sequence[str]) -> list[str]:
        """The columns that are one of `aliases`, in any spelling."""
        keys = {header_key(alias) for alias in aliases}
        return [column for column in self.columns if header_key(column) in keys]

    def find(
        self, role: str, aliases: Sequence[str], *, given: str | None = None, flag: str, required: bool = True
    ) -> str | None:
        """The one column that plays `role`: the one `given` with `flag`, else the one among `aliases`.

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
        if not found and required:
            raise FairDiscoError(
                f"{self.name} has no {role} column. Its columns are: {listing(self.columns, 30)}. "
                + (f"Name it with {flag}." if flag else f"Head it {aliases[0]!r}.")
            )
        return found[0] if found else None

    def require(self, role: str, aliases: Sequence[str], *, given: str | None = None, flag: str) -> str:
        """`find`, for a column that must be there."""
        return str(self.find(role, aliases, given=given, flag=flag))

    def with_column(self, name: str, cells: pd.Series) -> "Table":
        table = copy(self)
        table._cells, table.columns = (
            self._cells | {name: cells},
            self.columns + [name] * (name not in self.columns),
        )
        return table

    def text(self, column: str) -> pd.Series:
        """Stripped text, '' for a blank cell."""
        cells = self._column(column)
        if not isinstance(cells.dtype, pd.StringDtype):
            cells = pd.Series([spellings.cell_text(cell) for cell in cells.tolist()], dtype=str)
        stripped = cells.fillna("").astype(str).str.strip(_SPACES)
        # Two ways of making a spreadsheet keep text as it is: '=text and ="007".
        if stripped.str.startswith(("'", '="')).any():
            stripped = stripped.str.replace(r"""^'('*[=+\-@])""", r"\1", regex=True)
            stripped = stripped.str.replace(r'^="(\w*)"$', r"\1", regex=True)
        return stripped

    def identifiers(self, column: str) -> pd.Series:
        """Text that names something and may repeat or be blank, such as a patient. Leading zeros are kept."""
        text = self.text(column)
        self.refuse(
            text.str.fullmatch(r"\d[.,]\d+E\+\d+"),
            column,
            "{value} is an id that a spreadsheet rounded. Import the column as text and save it again.",
        )
        missing = text.isin(["NA", "N/A", "#N/A", "n/a", "nan", "NaN", "null", "NULL", "None", "unknown"])
        return text.mask(missing, "").str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)

    def ids(self, column: str) -> pd.Series:
        ids = self.identifiers(column)
        self.refuse(ids == "", column, "the id is blank. Fill it in or remove the row.")
        self.refuse_repeats(ids, column, "id")
        return ids

    def labels(self, column: str, remedy: str = "Give a column of classes.") -> pd.Series:
        """Classes in lower case, each in its commonest spelling."""
        text = self.text(column)
        counts = text.value_counts()
        # More values than this cannot be classes, and the first of them are enough to say why.
        sample = counts.index[: 20 * limits.CLASSES]
        tidy = {value: spellings.tidy_label(value) for value in sample}
        self.refuse(
            text.isin([value for value in sample if tidy[value] in spellings.BLANKS]),
            column,
            "the class is blank. Fill it in or remove the row.",
        )
        self.refuse(
            text.isin([value for value in sample if 0 < abs(spellings.number_of(tidy[value]) or 0) < 1]),
            column,
            "{value} is a probability or a score, where a class belongs. " + remedy,
        )
        return recoded(text, self._spellings(text, column, limits.CLASSES, "classes")).astype(str)

    def groups(self, column: str, scale: str | None = None) -> pd.Series:
        """Skin types as "1" to "6" or "1-2", another attribute as tidy text, and None for unknown.

        Without `scale`, the header and the values tell it.
        """
        text = self.text(column)
        values = text.unique()
        self._check_count(len(values) // 20, len(values), column, limits.GROUPS, "groups")
        found = scale or scales.scale_of(column, values)
        of_skin = found != "categories" or (not scale and scales.hints_at_skin(column))
        known = [value for value in values if not spellings.is_unknown_group(value, of_skin=of_skin)]
        read = spellings.skin_type if found == "fitzpatrick" or of_skin else spellings.bare_skin_type
        types = {value: read(value) for value in known}
        strays = {value: spellings.tidy_label(value) for value in known if types[value] is None}
        # Sites I to VI are stored as 1 to 6 like skin types, since digests of test sets depend on it.
        if not strays and scale in (None, "fitzpatrick"):
            return recoded(text, types)
        is_known = text.isin(known)
        if scale in (None, "fitzpatrick"):
            typed = int(is_known.sum() - text.isin(strays).sum())
            self._refuse_stray_types(text, column, strays, typed, stated=bool(scale))
        return recoded(text, self._spellings(text[is_known], column, limits.GROUPS, "groups"))

    def numbers(self, column: str) -> np.ndarray:
        """Finite numbers, with a decimal point, a decimal comma or a per cent sign."""
        cells = self._column(column)
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
        else:
            text = self.text(column)
            plain = text.str.rstrip("%" + _SPACES).str.replace(",", ".").str.replace("\u2212", "-")
            numeric = plain.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
            values = plain.where(numeric, "nan").astype(float).to_numpy() / np.where(
                text.str.endswith("%"), 100, 1
            )
        self.refuse(~np.isfinite(values), column, "{value} is not a number. Mend it or remove the row.")
        return values

    def lists(self, column: str) -> np.ndarray | None:
        """[rows, length] for a column with a list of numbers in each cell; None for any other column."""
        cells = self._column(column)
        if not _LIST.fullmatch(spellings.cell_text(cells.iloc[0]).strip(_SPACES)):
            return None
        # Printing an array would round its numbers.
        lists = [
            np.ravel(cell) if np.ndim(cell) else spellings.numbers_in(spellings.cell_text(cell))
            for cell in cells
        ]
        self.refuse(
            [len(one) != len(lists[0]) or not len(one) for one in lists],
            column,
            "{value} is not a list with one number for each class. Mend it or remove the row.",
        )
        values = np.array(lists, dtype=float)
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

    def _spellings(self, text: pd.Series, column: str, limit: int, plural: str) -> dict[str, str]:
        counts = text.value_counts()
        self._check_count(len(counts) // 20, len(counts), column, limit, plural)
        uses: Counter[str] = Counter()
        for value, count in counts.items():
            uses[spellings.tidy_label(value)] += count
        keys = {spelling: label_key(spelling) for spelling in uses}
        distinct = len(set(keys.values()))
        self._check_count(distinct, distinct, column, limit, plural)
        for spelling in sorted(uses, key=lambda spelling: (-uses[spelling], spelling)):
            self._spelling_of_key.setdefault(keys[spelling], spelling)
        return {value: self._spelling_of_key[label_key(value)] for value in counts.index}

    def _check_count(self, at_least: int, values: int, column: str, limit: int, plural: str) -> None:
        if at_least > limit:
            raise FairDiscoError(
                f"{self.name}, column {column!r} has {values:,} different values, and the limit is "
                f"{limit:,} {plural}. Check that it is the right column, or merge its values."
            )

    def _refuse_stray_types(
        self, text: pd.Series, column: str, strays: dict[str, str], typed: int, *, stated: bool
    ) -> None:
        """Values that are no skin types are another attribute, unless the column is plainly of skin types."""

        def rows(test: Callable[[str], object]) -> pd.Series:
            return text.isin([value for value, tidy in strays.items() if test(tidy)])

        named = stated or bool(scales.FITZPATRICK_HEADER.search(header_key(column)))
        may_be_skin = named or scales.hints_at_skin(column) or scales.is_plain_header(column)
        serials = named or scales.hints_at_skin(column) or (may_be_skin and typed > 0)
        self.refuse(
            rows(lambda tidy: _DATE.fullmatch(tidy) or (serials and _DATE_SERIAL.fullmatch(tidy))),
            column,
            "{value} is a date, which is what a spreadsheet makes of a pair such as 1-2. "
            "Write the pairs as I-II or 12, or format the column as text.",
        )
        words = rows(lambda tidy: not tidy.isdigit() and not spellings.is_unknown_group(tidy, of_skin=True))
        # Whole numbers under another header may be another scale, such as Monk's ten tones.
        faulty = (
            rows(lambda _: True)
            if stated or (named and typed)
            else words & (may_be_skin and typed > words.sum())
        )
        self.refuse(
            faulty,
            column,
            "{value} is not a skin type. Write 1 to 6, I to VI, or the pairs 1-2, 3-4 and 5-6, "
            "and leave unknown ones blank.",
        )
