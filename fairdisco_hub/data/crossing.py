"""Rows that show one patient or one photograph, in one dataset or in several, and how they stay together."""

from collections.abc import Sequence

import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splits import Splitting, split_rows
from fairdisco_hub.duplicates.by_hash import find_copies
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.settings import SPLITS, DataOptions

_PATIENT = "patient:"


def split_linked(
    opened: Sequence[tuple[Source, DataOptions]], checked: Sequence[Splitting], cache: ImageCache
) -> list[Splitting]:
    """Split the datasets so that no patient and no photograph is on two sides.

    `checked` has each as its table alone splits it, with `content`. The rows gain `copy` (equal for copies
    of a photograph) and `shared_patient`, and their `unit` holds across the datasets.
    """
    sources = [source for source, _ in opened]
    rows = pd.concat(map(_prefixed, sources, checked), keys=range(len(opened)))
    ids = rows["id"].tolist()
    copies = _copy_links(rows, cache) if opened[0][1].find_duplicates else []
    patients = protocols.links(rows["id"], rows["patient"])
    patients += _links_between_tables(sources, rows) if len(sources) > 1 else []
    rows["copy"] = protocols.clusters(ids, copies)
    rows["shared_patient"] = rows.set_index("id")["patient"][protocols.clusters(ids, patients)].to_numpy()
    rows["unit"] = protocols.clusters(ids, [*protocols.links(rows["id"], rows["unit"]), *copies, *patients])

    splittings = []
    for number, ((source, options), alone) in enumerate(zip(opened, checked, strict=True)):
        own, splitting = rows.loc[number], alone
        if not alone.fixed and own["unit"].nunique() < alone.rows["unit"].nunique():
            splitting = split_rows(source, options, protocols.links(alone.rows["id"], own["unit"]))
        splitting.rows = alone.rows.assign(
            split=splitting.rows["split"],
            unit=own["unit"],
            copy=own["copy"],
            shared_patient=own["shared_patient"],
        )
        splittings.append(splitting)
    _follow_shared_units(splittings)
    _leave_out_crossing(splittings)
    return splittings


def _prefixed(source: Source, splitting: Splitting) -> pd.DataFrame:
    """Name the rows, units and patients so that no other dataset's have the same names."""
    prefix = f"{slug(source.about.name)}/"
    rows = splitting.rows.reindex(columns=["id", "unit", "patient", "content"], fill_value="")
    return rows.assign(
        id=prefix + rows["id"],
        unit=prefix + rows["unit"],
        patient=(prefix + rows["patient"]).mask(rows["patient"] == "", ""),
    )


def _copy_links(rows: pd.DataFrame, cache: ImageCache) -> list[tuple[str, str]]:
    present = rows[rows["content"] != ""].sort_values("id")
    if present.empty:
        return []
    pairs, ids = find_copies(present["content"].tolist(), cache), present["id"].tolist()
    return [(ids[a], ids[b]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]


def _links_between_tables(sources: Sequence[Source], rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Join the rows that have the same id of a patient, lesion or case.

    A user's own tables draw on one stock of ids, and each public dataset on its own. Two exports may number
    their lesions afresh, so such an id joins nothing if every row that has it also names its patient.
    """
    keyed = []
    for number, source in enumerate(sources):
        stock = (source.about.credit or source.about.name) if source.about.public else ""
        for name, keys in zip(rows.loc[number]["id"], _keys(source.rows), strict=True):
            has_patient = any(key.startswith(_PATIENT) for key in keys)
            keyed += [(name, f"{stock}/{key}", key.startswith(_PATIENT) or not has_patient) for key in keys]
    table = pd.DataFrame(keyed, columns=["id", "key", "joins"]).astype({"joins": bool})
    joining = table[table["key"].isin(table["key"][table["joins"]])]
    return protocols.links(joining["id"], joining["key"])


def _keys(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    if "links" in rows:
        return [keys if isinstance(keys, tuple) else () for keys in rows["links"]]
    return [(_PATIENT + name,) if name else () for name in rows.get("patient", [""] * len(rows))]


def _follow_shared_units(splittings: Sequence[Splitting]) -> None:
    """Among datasets with folds, a unit goes where a named split has it, or else the first that has it."""
    placed: dict[str, str] = {}
    for splitting in sorted((one for one in splittings if one.has_folds), key=lambda one: not one.fixed):
        dealt = splitting.rows[splitting.rows["split"].isin(SPLITS)].sort_values("id")
        splits = [placed.setdefault(*row) for row in zip(dealt["unit"], dealt["split"], strict=True)]
        if not splitting.fixed:
            splitting.rows.loc[dealt.index, "split"] = splits


def _leave_out_crossing(splittings: Sequence[Splitting]) -> None:
    rows = pd.concat([one.rows[["unit", "split"]] for one in splittings], keys=range(len(splittings)))
    rows["split"] = protocols.keep_apart(rows, rows["split"].to_numpy(dtype=object))
    for number, splitting in enumerate(splittings):
        if not splitting.fixed:
            splitting.rows["split"] = rows.loc[number]["split"]
