"""What the modules share."""

import logging
from collections.abc import Iterable
from typing import Any, ClassVar

import datasets
import evaluate

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.metrics.opportunity import OPPORTUNITY_STATISTICS
from fairdisco_hub.metrics.registry import METRICS, list_statistics
from fairdisco_hub.metrics.statistics import Statistic, why_undefined
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_arrays import align, as_column, from_arrays
from fairdisco_hub.tables.spellings import cell_text

log = logging.getLogger(__name__)

_INPUTS = ("predictions", "references", "groups")
_INPUTS_DESCRIPTION = """
Args:
    predictions, references: Classes, as names, whole numbers or one-hot rows. Rows whose reference is -1
        or "unknown" are left out, unless the predictions use it too.
    groups: Skin types or another attribute. None and "" are unknown, and so is -1 among skin types.
    merge_skin_types: Use the bands 1-2, 3-4 and 5-6.
Returns:
    Each figure as a fraction. An undefined one is None, with a `<name>_reason` beside it.
    `fairdisco_hub.audit` adds intervals and the range that chance would give.
"""
_CITATION = """@article{du2022fairdisco,
  title={FairDisCo: Fairer AI in Dermatology via Disentanglement Contrastive Learning},
  author={Du, Siyi and others}, journal={arXiv:2208.10013}, year={2022}
}"""


def _log_notes(notes: Iterable[str]) -> None:
    """Log what an audit would note, since a metric returns numbers alone."""
    for note in notes:
        log.warning("%s", note)


class GroupMetric(evaluate.Metric):
    """Inputs are stored as text, because an integer feature would cut a probability of 0.9 down to 0."""

    only: ClassVar[str | None] = None
    """The one metric to give, in place of all that need only counts."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=self.__doc__ or "",
            citation=_CITATION,
            inputs_description=_INPUTS_DESCRIPTION,
            features=datasets.Features({name: datasets.Value("string") for name in _INPUTS}),
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None, groups: Any = None) -> None:
        """Add several rows."""
        given, notes = align(dict(zip(_INPUTS, (predictions, references, groups), strict=True)))
        _log_notes(notes)
        batch = {name: as_column(name, values) for name, values in given.items()}
        if len({len(values) for values in batch.values()}) > 1:
            sizes = ", ".join(f"{name} {len(values):,}" for name, values in batch.items())
            raise FairDiscoError(f"The inputs differ in length: {sizes}. Give one value for each row.")
        for name in ("predictions", "references"):
            if scores := [value for value in batch[name] if isinstance(value, float) and value % 1 > 0]:
                raise FairDiscoError(
                    f"{name} holds {scores[0]}, a probability or a score, where a class belongs. "
                    "Pass the argmax, or apply a threshold."
                )
        super().add_batch(**{name: list(map(cell_text, values)) for name, values in batch.items()})

    def add(self, *, prediction: Any = None, reference: Any = None, **inputs: Any) -> None:
        """Add one row, with its group as `group=` or `groups=`."""
        row = {"prediction": prediction, "reference": reference} | inputs
        # `evaluate.combine` passes the plural names.
        self.add_batch(**{name: [row.get(name, row.get(name.removesuffix("s")))] for name in _INPUTS})

    def _compute(
        self, predictions: Any, references: Any, groups: Any, merge_skin_types: bool = False
    ) -> dict[str, float | str | None]:
        read = from_arrays(
            {"labels": references, "predictions": predictions, "groups": groups}, TableOptions()
        )
        read = read.in_bands() if merge_skin_types else read
        _log_notes(read.notes)
        result: dict[str, float | str | None] = {}
        for name in [self.only] if self.only else [*list_statistics(), *OPPORTUNITY_STATISTICS]:
            found = METRICS[name].apply(read)
            if isinstance(found, Statistic) and not (
                reason := why_undefined(found, read.counts, read.classes)
            ):
                result[name] = float(found(read.counts))
            else:
                result |= {name: None, f"{name}_reason": found if isinstance(found, str) else reason}
        return result
