"""The rows of a JSON document, in the shapes that `json.dump` and pandas' `to_json` give a table."""

from collections.abc import Collection, Iterable
from typing import Any

from fairdisco_hub.tables.columns import LIKELY_ID_ALIASES, ROW_ID_ALIASES
from fairdisco_hub.tables.spellings import header_key

Fields = dict[str, Any]
_ID_KEYS = set(map(header_key, (*ROW_ID_ALIASES, *LIKELY_ID_ALIASES)))


def list_records(document: Any, keys: Collection[str]) -> list[Fields] | None:
    """List the rows, or give None if there is no one table. `keys` are those of the expected headers."""
    if isinstance(document, list):
        if _are_all(document, list) and document and _are_all(document[0], str):
            return _name_cells(document[0], document[1:])
        return list(map(_flatten, document)) if _are_all(document, dict) else None
    if not isinstance(document, dict):
        return None
    if _are_all([document.get("columns"), document.get("data")], list):
        rows = _name_cells(document["columns"], document["data"])
        index = document.get("index")
        return (
            _with_ids(index, rows) if rows and isinstance(index, list) and len(index) == len(rows) else rows
        )
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if tables := [value for value in lists.values() if value and _are_all(value, dict)]:
        return list_records(tables[0], keys) if len(tables) == 1 else None
    if _count_expected(lists, keys) or (
        lists and len(lists) == len(document) <= len(next(iter(lists.values())))
    ):
        # A list of the classes, or of anything else that is no column, is of another length.
        length = max(map(len, lists.values()))
        lists = {name: one for name, one in lists.items() if len(one) == length or header_key(name) in keys}
        if any(len(one) < length for one in lists.values()):
            return None
        return _name_cells(list(lists), list(map(list, zip(*lists.values(), strict=True))))
    if document and _are_all(document.values(), dict):
        inner = list(dict.fromkeys(name for value in document.values() for name in value))
        if (_count_expected(document, keys), len(inner)) > (_count_expected(inner, keys), len(document)):
            rows = [_flatten({name: cells.get(row) for name, cells in document.items()}) for row in inner]
            return _with_ids(inner, rows)
        return _with_ids(list(document), list(map(_flatten, document.values())))
    if _count_expected(document, keys):
        return [document]
    name = "score" if any(isinstance(value, float | list) for value in document.values()) else "label"
    return _with_ids(list(document), [{name: value} for value in document.values()])


def _are_all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _count_expected(names: Iterable[str], keys: Collection[str]) -> int:
    return sum(header_key(name) in keys for name in names)


def _name_cells(header: list[Any], rows: list[Any]) -> list[Fields] | None:
    names = list(map(str, header))
    if len(set(names)) < len(names) or not all(
        isinstance(row, list) and len(row) == len(names) for row in rows
    ):
        return None
    return [_flatten(dict(zip(names, row, strict=True))) for row in rows]


def _flatten(record: Fields) -> Fields:
    """Spread `"probs": {"benign": 0.2}` into the column `probs.benign`."""
    flat: Fields = {}
    for name, value in record.items():
        flat |= (
            {f"{name}.{key}": one for key, one in value.items()} if isinstance(value, dict) else {name: value}
        )
    return flat


def _with_ids(index: list[Any], rows: list[Fields]) -> list[Fields]:
    """Keep the rows' keys as ids, unless a column has those."""
    has_ids = any(header_key(name) in _ID_KEYS for name in (rows[0] if rows else ()))
    return rows if has_ids else [{"id": key} | row for key, row in zip(index, rows, strict=True)]
