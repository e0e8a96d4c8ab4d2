"""A dataset as each model meets it. Its own data is read and split as in the run that trained it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from fairdisco_hub.data.combine import leave_out
from fairdisco_hub.data.dataset import Prepared, build_prepared, list_obstacles, log_dataset
from fairdisco_hub.data.overlap import find_trained_on
from fairdisco_hub.data.sources.opening import open_source, read_tables
from fairdisco_hub.data.splits import NAMED_SPLITS, NEW_SPLIT
from fairdisco_hub.data.survey import Survey, survey
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache, Scaler
from fairdisco_hub.records.data import TRAINED_ON, DataInfo
from fairdisco_hub.records.settings import SPLITS, DataOptions
from fairdisco_hub.scoring.checkpoint import (
    Checkpoint,
    CheckpointError,
    blaming_the_checkpoint,
    list_own_data,
)
from fairdisco_hub.scoring.labels import Matching, Rule, match_data
from fairdisco_hub.tables import read_table

log = logging.getLogger(__name__)

_SPLITTING = ("protocol", "fold", "split")
_CHOOSING_ROWS = ("keep_unknown_groups", "find_duplicates")
_COLUMNS = ("image_column", "label_column", "diagnosis_column", "group_column", "patient_column")
_PLACEHOLDERS = {"images": "IMAGES", "split": "SPLIT_FILE"}
"""What a record has in place of a local path."""


@dataclass(frozen=True)
class OwnRun:
    """How a model's own run read and split this data."""

    options: DataOptions
    recorded: DataInfo
    prepared: Prepared | None
    """None unless its rows are the very ones of the record."""


class ModelData:
    """One dataset made ready for each model in turn, without repeating the work or what it has to say."""

    def __init__(self, data: Any, options: Mapping[str, Any]) -> None:
        self.data = data
        self.given = {name: value for name, value in options.items() if value is not None}
        self.options = DataOptions.from_arguments(**self.given)
        self._surveys: dict[tuple[str, str], tuple[Survey, ImageCache]] = {}
        self._said: set[str] = set()

    def prepare_for(self, checkpoint: Checkpoint, rule: Rule) -> tuple[Prepared, Matching, OwnRun | None]:
        """Split the data as the options say, and bring it and the model to the same classes.

        On the model's own data, its run supplies the defaults.
        """
        with _quietly():
            own = self._find_own_run(checkpoint)
        scaler = checkpoint.classifier.framing
        options = self._inherit(own.options) if own else self.options
        if not (own and own.prepared and _pick_splitting(options) == _pick_splitting(own.options)):
            prepared = self._prepare(options, scaler)
        elif options == own.options:
            prepared = own.prepared
        else:  # Another column of groups, say, would deal the rows anew.
            splits = own.prepared.rows.set_index("id")["split"]
            prepared = self._split_as_listed(options, scaler, splits, own.recorded)
        self._log_what_is_new(prepared)
        prepared, matching = match_data(checkpoint, prepared, rule)
        for note in filter(self._is_new, prepared.info.notes):  # Such as the map to the model's classes.
            log.warning("%s", note)
        return prepared, matching, own

    def prepare_unframed(self) -> Prepared:
        """Split the data for a model that has no run of its own, and takes whole photographs."""
        return self._prepare(self.options, None)

    def try_split(self, options: DataOptions, scaler: Scaler | None) -> Prepared | None:
        """Split the data in silence. None means that these options do not fit it."""
        with _quietly(), suppress(FairDiscoError):
            return self._prepare(options, scaler)
        return None

    def _inherit(self, own: DataOptions) -> DataOptions:
        inherited = own.model_dump()
        if self.options.protocol != own.protocol and "protocol" in self.given:
            for name in (*_SPLITTING, *_CHOOSING_ROWS):
                del inherited[name]
        elif self.options.split not in (None, NEW_SPLIT, own.split, *NAMED_SPLITS):
            del inherited["fold"]
        return DataOptions.from_arguments(**inherited | self.given)

    def _find_own_run(self, checkpoint: Checkpoint) -> OwnRun | None:
        similar = None
        for recorded in list_own_data(checkpoint):
            for prepared in self._try_recorded_splits(checkpoint, recorded):
                assert prepared.survey
                with suppress(FairDiscoError):
                    if _has_recorded_rows(checkpoint, match_data(checkpoint, prepared, Rule())[0], recorded):
                        return OwnRun(prepared.survey.options, recorded, prepared)
                if similar is None and _may_be_the_data(checkpoint, prepared, recorded):
                    similar = OwnRun(prepared.survey.options, recorded, None)
        if similar and not checkpoint.hashes:
            raise CheckpointError(
                f"It was trained on data named {similar.recorded.name}, but this does not split into the "
                "rows of its record, and it does not list its training images. Give the data that it was "
                "trained on, with --split if it had a file of splits. If this is other data, rename it."
            )
        return similar

    def _try_recorded_splits(self, checkpoint: Checkpoint, recorded: DataInfo) -> Iterator[Prepared]:
        """Yield each way in which the run may have split this data, unless the table is plainly another."""
        scaler = checkpoint.classifier.framing
        fitting = []
        for options in self._list_recorded_options(checkpoint, recorded):
            try:
                source = open_source(self.data, options)
            except FairDiscoError:
                continue
            if source.about.name != recorded.name and len(source.rows) != recorded.table_rows:
                continue
            fitting.append(options)
            with suppress(FairDiscoError):
                yield self._prepare(options, scaler, may_have_one_class=True)
        for options in fitting:
            with suppress(FairDiscoError):
                if (splits := _read_listed_splits(checkpoint, recorded)) is not None:
                    yield self._split_as_listed(options, scaler, splits, recorded)

    def _list_recorded_options(self, checkpoint: Checkpoint, recorded: DataInfo) -> list[DataOptions]:
        assert checkpoint.record
        stored = {name: checkpoint.record.settings.get(name) for name in DataOptions.model_fields}
        for name, placeholder in _PLACEHOLDERS.items():
            stored[name] = self.given.get(name) if stored[name] == placeholder else stored[name]
        stored |= {name: self.given[name] for name in ("images", "encoding") if name in self.given}
        reading = {
            name: value for name, value in self.given.items() if name not in (*_SPLITTING, *_CHOOSING_ROWS)
        }
        shares = self._share_options(stored, recorded) if checkpoint.record.datasets else [stored]
        found = {}
        for share, changes in product(shares, ({}, reading)):
            # An earlier release knew fewer columns of patients, and fewer ways to mark a held-out set.
            splits = [share["split"]] if recorded.split else [share["split"], NEW_SPLIT]
            for split, patients in product(splits, ({}, {"patient_column": "none"})):
                with suppress(FairDiscoError):
                    options = DataOptions.from_arguments(**share | changes | patients | {"split": split})
                    found[options.model_dump_json()] = options
        return list(found.values())

    def _share_options(self, stored: dict[str, Any], recorded: DataInfo) -> list[dict[str, Any]]:
        """A run on several datasets gave each only the options that fit it."""
        located = read_tables(self.data, self.options)
        own: dict[str, Any] = stored | {"fold": recorded.fold}
        if recorded.split != "split file" and own["split"] != NEW_SPLIT:
            own["split"] = recorded.split if recorded.split in NAMED_SPLITS else None
        if not (located.entry and own["classes"] in located.entry.class_counts):
            own["classes"] = None
        for name in _COLUMNS:
            columns = [own[name]] if isinstance(own[name], str) else own[name] or []
            if not (located.sheets and all(map(located.has, columns))):
                own[name] = None
        return [own, own | dict.fromkeys(_COLUMNS)]

    def _split_as_listed(
        self, options: DataOptions, scaler: Scaler | None, splits: pd.Series, recorded: DataInfo
    ) -> Prepared:
        """Give each row the split that `splits` has for its id."""
        source, cache = open_source(self.data, options), ImageCache(scaler)
        found = survey(source, options, cache, splits[splits.isin(SPLITS)])
        splitting = replace(found.splitting, name=recorded.split, has_folds=recorded.fold is not None)
        return _prepare_or_refuse(replace(found, splitting=splitting), cache, may_have_one_class=True)

    def _prepare(
        self, options: DataOptions, scaler: Scaler | None, *, may_have_one_class: bool = False
    ) -> Prepared:
        key = (scaler.key if scaler else "", options.model_dump_json())
        if key not in self._surveys:
            cache = ImageCache(scaler)
            self._surveys[key] = survey(open_source(self.data, options), options, cache), cache
        return _prepare_or_refuse(*self._surveys[key], may_have_one_class=may_have_one_class)

    def _log_what_is_new(self, prepared: Prepared) -> None:
        assert prepared.survey
        data_log = logging.getLogger(log_dataset.__module__)
        data_log.addFilter(only_new := lambda line: self._is_new(line.getMessage()))
        try:
            log_dataset(prepared.survey, prepared.info)
        finally:
            data_log.removeFilter(only_new)

    def _is_new(self, sentence: str) -> bool:
        new = sentence not in self._said
        self._said.add(sentence)
        return new


def _pick_splitting(options: DataOptions) -> list[object]:
    return [getattr(options, name) for name in _SPLITTING]


def _prepare_or_refuse(found: Survey, cache: ImageCache, *, may_have_one_class: bool) -> Prepared:
    if problems := list_obstacles(found, may_have_one_class=may_have_one_class):
        raise FairDiscoError("\n".join(problems))
    return build_prepared(found, cache)


def _read_listed_splits(checkpoint: Checkpoint, recorded: DataInfo) -> pd.Series | None:
    """Read the split.csv of the run that the model lies in, by this dataset's own ids."""
    path = checkpoint.folder.parent / "split.csv"
    if checkpoint.folder.name != "model" or not path.is_file():
        return None
    table = read_table(path, expected=("id", "split"))
    ids = table.ids(table.require("id", ["id"], flag=""))
    splits = table.text(table.require("split", ["split"], flag=""))
    if checkpoint.record and checkpoint.record.datasets:
        prefix = f"{slug(recorded.name)}/"
        ids = ids[ids.str.startswith(prefix)].str.removeprefix(prefix)
    splits = splits[ids.index].set_axis(ids)
    return splits if splits.index.is_unique else None


def _has_recorded_rows(checkpoint: Checkpoint, prepared: Prepared, recorded: DataInfo) -> bool:
    if TRAINED_ON in recorded.left_out and checkpoint.hashes:
        prepared = leave_out(prepared, find_trained_on(checkpoint.hashes, prepared), TRAINED_ON)
    info = prepared.info
    if (info.test_digest, info.sizes) != (recorded.test_digest, recorded.sizes):
        return False
    # Another clinic may have the same table for other photographs. A rescaled copy is the same data.
    return info.digest == recorded.digest or not checkpoint.hashes or _shares_pictures(checkpoint, prepared)


def _may_be_the_data(checkpoint: Checkpoint, prepared: Prepared, recorded: DataInfo) -> bool:
    if checkpoint.hashes:
        return _shares_pictures(checkpoint, prepared)
    return prepared.info.name == recorded.name


@blaming_the_checkpoint()
def _shares_pictures(checkpoint: Checkpoint, prepared: Prepared) -> bool:
    """Tell whether the model has seen most of the training rows."""
    assert checkpoint.hashes
    seen = find_trained_on(checkpoint.hashes, prepared, "train")
    return bool(2 * seen.sum() > prepared.info.sizes["train"])


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep the readers silent on splits that are only tried."""
    data_log = logging.getLogger("fairdisco_hub.data")
    level = data_log.level
    data_log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        data_log.setLevel(level)
