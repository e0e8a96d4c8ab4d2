"""One set of options shared out among several datasets, so that each gets those that are meant for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairdisco_hub.data.class_mapping import asked_mapping
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.sources import Data, Located, locate
from fairdisco_hub.data.splitting import (
    NAMED_SPLITS,
    NEW_SPLIT,
    NOT_IN_SPLIT,
    named_splits_in,
    read_split_file,
)
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import slug
from fairdisco_hub.records.data_options import DataOptions

_COLUMN_OPTIONS = ("image_column", "label_column", "group_column", "patient_column")


def open_several(datas: Sequence[Data], options: DataOptions) -> list[tuple[Source, DataOptions]]:
    """Each dataset under a name of its own, with the options that apply to it."""
    located = [locate(data, options) for data in datas]
    shares = [_share(one, located, options) for one in located]
    _refuse_unused(shares, located, options)
    opened, taken = [], set()
    for one, share in zip(located, shares, strict=True):
        source = one.read(share)
        name, number = source.about.name, 1
        while slug(name) in taken:
            number += 1
            name = f"{number}-{source.about.name}"
        taken.add(slug(name))
        source.about = replace(source.about, name=name)
        own_map = asked_mapping(source.labels, options.class_map)
        opened.append((source, share.model_copy(update={"class_map": own_map})))
    if options.split not in (None, NEW_SPLIT) and not named_splits_in(options.split):
        _share_split_file([source for source, _ in opened], options)
    return opened


def _share(one: Located, located: list[Located], options: DataOptions) -> DataOptions:
    """Column flags and --images are for the user's own tables if there are any, and else for the others."""
    own_tables = [other for other in located if other.is_own]
    addressed = bool(one.sheets) and (one.is_own or not own_tables)
    changes: dict[str, Any] = {} if addressed else {"images": None}
    for option in _COLUMN_OPTIONS:
        given = getattr(options, option) or []
        if not (addressed and all(map(one.has, [given] if isinstance(given, str) else given))):
            changes[option] = None
    if not (one.entry and options.classes in one.entry.class_counts):
        changes["classes"] = None
    name = one.entry.about.name if one.entry else None
    own = (split for split in named_splits_in(options.split) if name in NAMED_SPLITS[split].datasets)
    split = NEW_SPLIT if options.split == NEW_SPLIT else next(own, None)
    return options.model_copy(update=changes | {"split": split})


def _refuse_unused(shares: list[DataOptions], located: list[Located], options: DataOptions) -> None:
    names = listing(one.entry.about.name if one.entry else one.name for one in located)
    for split in named_splits_in(options.split):
        if all(share.split != split for share in shares):
            raise FairDiscoError(
                f"The split {split} is for {NAMED_SPLITS[split].datasets[0]}, and the data is {names}. "
                "Take it out of --split."
            )
    for option in (*_COLUMN_OPTIONS, "images", "classes"):
        if getattr(options, option) is not None and all(getattr(share, option) is None for share in shares):
            raise FairDiscoError(
                f"--{option.replace('_', '-')} {getattr(options, option)} fits none of {names}. Check it, or "
                "leave it out. Beside a table of your own, a known dataset keeps its usual columns."
            )


def _share_split_file(sources: list[Source], options: DataOptions) -> None:
    """A dataset takes the ids that start with its name, as a run's split.csv has them, or else its own."""
    table, id_column, splits = read_split_file(options)
    splits = splits.set_axis(table.ids(id_column))
    for source in sources:
        ids = source.rows["id"]
        given = (f"{slug(source.about.name)}/" + ids).map(splits)
        given = given if given.notna().any() else ids.map(splits)
        if given.notna().any():
            source.rows["given"], source.given_by = given.fillna(NOT_IN_SPLIT), "split file"
        else:
            source.notes.append("The split file lists none of its rows, so it is split as without one.")
    if all(source.given_by != "split file" for source in sources):
        raise FairDiscoError(
            f"The split and the data have no id in common: the split has {listing(splits.index, 2)}. "
            "Check that --split belongs to these datasets."
        )
