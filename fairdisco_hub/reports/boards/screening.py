"""How an entry finds the positive class, overall and by band, counted from its outcomes."""

from dataclasses import dataclass

import numpy as np

from fairdisco_hub.auditing.detection import Detection
from fairdisco_hub.auditing.outcomes import one_against_rest
from fairdisco_hub.auditing.rounding import estimate
from fairdisco_hub.auditing.wording import missed
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.cells import effective_sizes, wilson
from fairdisco_hub.metrics.resampling import resample
from fairdisco_hub.records.audit import Cases, Estimate
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.reports.boards.averaging import mean_of


class Finds(Strict):
    """For some of the rows."""

    cases: Cases
    sensitivity: Estimate
    specificity: Estimate
    positive_auc: Estimate

    @property
    def missed(self) -> str:
        return missed(self.cases)


@dataclass(frozen=True)
class Screening:
    """Means over the seeds."""

    overall: Finds
    by_group: dict[str, Finds]
    gap: Estimate
    """The highest group's sensitivity less the lowest's."""
    gap_p_values: list[float]
    missed_by_seed: list[int]

    @property
    def sensitivities(self) -> dict[str, float]:
        values = {name: finds.sensitivity.value for name, finds in self.by_group.items()}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def most_missed(self) -> list[str]:
        """The group of the lowest sensitivity, or all that tie for it; none unless another does better."""
        values = {name: round(value, 9) for name, value in self.sensitivities.items()}
        lowest = [name for name in values if values[name] == min(values.values())]
        return lowest if len(lowest) < len(values) else []

    @property
    def lowest(self) -> Finds:
        """The group of the lowest sensitivity; all the rows where no group has a case."""
        values = self.sensitivities
        return self.by_group[min(values, key=values.__getitem__)] if values else self.overall


def screen(seeds: list[Outcomes], positive: str) -> Screening:
    overall, by_group, gaps = zip(*(_screen_once(outcomes, positive) for outcomes in seeds), strict=True)
    return Screening(
        mean_of(overall),
        {name: mean_of([groups[name] for groups in by_group]) for name in by_group[0]},
        mean_of(gaps),
        [gap.p_value for gap in gaps if gap.p_value is not None],
        [finds.cases.missed for finds in overall],
    )


def _screen_once(outcomes: Outcomes, positive: str) -> tuple[Finds, dict[str, Finds], Estimate]:
    coded = one_against_rest(outcomes, positive)
    (model,) = resample(coded.label, [coded.prediction], coded.group, coded.shape, coded.patient)
    detection = Detection(coded, model, positive, None)
    metrics = detection.metrics()
    gap = metrics.pop("sensitivity_gap")
    # With two classes, the recall of the first is the specificity.
    recalls = table.recalls(model.counts).values
    ends = np.stack([recalls, *wilson(recalls, effective_sizes(table.recalls, model))]).T
    by_group = {}
    for code, name in enumerate(coded.groups):
        specificity, sensitivity = (Estimate() if np.isnan(one[0]) else estimate(*one) for one in ends[code])
        by_group[name] = Finds(
            cases=detection.cases(code),
            sensitivity=sensitivity,
            specificity=specificity,
            positive_auc=detection.auc(code),
        )
    return Finds(cases=detection.cases(), **metrics), by_group, gap
