"""The check of one dataset or several, which reports what would stop a run and does not stop at it."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from fairdisco_hub.data.meeting import meet
from fairdisco_hub.data.protocols import clusters
from fairdisco_hub.data.several import on_the_whole
from fairdisco_hub.data.sharing import open_several
from fairdisco_hub.data.sources import Data, open_source
from fairdisco_hub.data.summary import summarise
from fairdisco_hub.data.survey import survey_together
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.data_options import SPLITS, DataOptions
from fairdisco_hub.records.data_summary import DuplicateSearch, JointSummary, Summary


class DataCheck:
    def __init__(self, datas: Sequence[Data], options: DataOptions) -> None:
        self._options, self._several, self._obstacles = options, len(datas) > 1, []
        opened = (
            open_several(datas, options) if self._several else [(open_source(datas[0], options), options)]
        )
        self._surveys = survey_together(opened, ImageCache(None))
        if self._several:
            try:
                self._surveys = meet(self._surveys)
            except FairDiscoError as error:
                self._obstacles.append(str(error))

    @property
    def rows(self) -> pd.DataFrame:
        """Every row of every table. Of several datasets, an id starts with its dataset's name."""
        frames = []
        for found in self._surveys:
            name = found.source.about.name
            prefix = f"{slug(name)}/" if self._several else ""
            frames.append(found.rows.assign(id=prefix + found.rows["id"], dataset=name))
        return pd.concat(frames, ignore_index=True).fillna({"label": ""})

    def summary(self) -> Summary | JointSummary:
        if not self._several:
            return summarise(self._surveys[0])
        parts = [summarise(found, among_several=True) for found in self._surveys]
        return JointSummary(
            name=" + ".join(part.name for part in parts),
            classes=self._surveys[0].shared,
            datasets=parts,
            notes=on_the_whole(self._surveys, self._options),
            obstacles=self._obstacles,
        )

    def within_scales(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The pairs of a search, whose groups are not said to differ where their scales do."""
        scales = {found.source.about.name: found.source.scale for found in self._surveys}
        one, other = (datasets.map(scales) for datasets in self._ends(pairs, "dataset"))
        return pairs.assign(groups_differ=pairs["groups_differ"] & (one == other))

    def summarise_search(self, pairs: pd.DataFrame, file: str) -> DuplicateSearch:
        one, other = self._ends(pairs, "split")
        first, second = self._ends(pairs, "dataset")
        joined = clusters(self.rows["id"].tolist(), zip(pairs["a"], pairs["b"], strict=True))
        return DuplicateSearch(
            file=file,
            pairs=len(pairs),
            exact=(pairs["match"] == "exact").sum(),
            labels_differ=pairs["labels_differ"].sum(),
            groups_differ=pairs["groups_differ"].sum(),
            across_splits=((one != other) & one.isin(SPLITS) & other.isin(SPLITS)).sum(),
            across_datasets=(first != second).sum(),
            largest_cluster=max(Counter(joined).values()) if len(pairs) else 0,
        )

    def _ends(self, pairs: pd.DataFrame, column: str) -> list[pd.Series]:
        values = self.rows.set_index("id")[column]
        return [pairs[side].map(values) for side in "ab"]
