"""The cells of one column of groups, in the form in which groups are stored."""

import re
from collections.abc import Callable

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.tables import scales, spellings
from fairdisco_hub.tables.spellings import header_key
from fairdisco_hub.tables.table import Table, recoded

_MONTH = r"(?:jan|feb|f[eé]v|m[aä]r|mrz|apr|avr|abr|ma[iy]|jun|juin|ene|gen|mag|giu)[a-zé]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}(?:[ t].*)?"
    rf"|\d{{1,2}}[-/. ]+{_MONTH}(?:[-/. ]+\d+)?|{_MONTH}[-/. ]+\d+"
)
_DATE_SERIAL = re.compile(r"4\d{4}")


def group_values(table: Table, column: str, scale: str | None = None) -> pd.Series:
    """Skin types as "1" to "6" or "1-2", another attribute as tidy text, and None for unknown.

    Without `scale`, the header and the values tell it.
    """
    text = table.text(column)
    values = text.unique()
    table.check_count(len(values) // 20, len(values), column, limits.GROUPS, "groups")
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
        _refuse_stray_types(table, text, column, strays, typed, stated=bool(scale))
    return recoded(text, table.one_spelling(text[is_known], column, limits.GROUPS, "groups"))


def _refuse_stray_types(
    table: Table, text: pd.Series, column: str, strays: dict[str, str], typed: int, *, stated: bool
) -> None:
    """Values that are no skin types are another attribute, unless the column is plainly of skin types."""

    def rows(test: Callable[[str], object]) -> pd.Series:
        return text.isin([value for value, tidy in strays.items() if test(tidy)])

    named = stated or bool(scales.FITZPATRICK_HEADER.search(header_key(column)))
    may_be_skin = named or scales.hints_at_skin(column) or scales.is_plain_header(column)
    serials = named or scales.hints_at_skin(column) or (may_be_skin and typed > 0)
    table.refuse(
        rows(lambda tidy: _DATE.fullmatch(tidy) or (serials and _DATE_SERIAL.fullmatch(tidy))),
        column,
        "{value} is a date, which is what a spreadsheet makes of a pair such as 1-2. "
        "Write the pairs as I-II or 12, or format the column as text.",
    )
    words = rows(lambda tidy: not tidy.isdigit() and not spellings.is_unknown_group(tidy, of_skin=True))
    # Whole numbers under another header may be another scale, such as Monk's ten tones.
    faulty = (
        rows(lambda _: True) if stated or (named and typed) else words & (may_be_skin and typed > words.sum())
    )
    table.refuse(
        faulty,
        column,
        "{value} is not a skin type. Write 1 to 6, I to VI, or the pairs 1-2, 3-4 and 5-6, "
        "and leave unknown ones blank.",
    )
