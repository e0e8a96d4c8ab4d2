"""What a model made of the same photographs after each of several changes, such as less light."""

from fairdisco_hub.records.audit import Cases, Change
from fairdisco_hub.records.strict import Strict


class Tally(Cases):
    """Some of the photographs under one change, each paired with its original."""

    unanswered: int
    newly_missed: int
    """Missed cases whose originals were found."""
    changed_verdicts: int
    """A verdict is flagged, not flagged or no answer."""
    sensitivity: Change | None = None
    specificity: Change | None = None
    """In both, A is the originals. For the originals themselves they are None."""

    @property
    def n(self) -> int:
        return self.positives + self.negatives


class Trial(Strict):
    description: str
    overall: Tally
    bands: dict[str, Tally]
    """Where the scale has no bands, each group is one."""


class Robustness(Strict):
    positive: str
    threshold: float | None
    melanoma_threshold: float | None
    attribute: str
    scale: str
    group_names: dict[str, str]
    test_rows: int
    """How many the photographs were drawn from."""
    sample: int
    """The most that were drawn from one band's positive cases, and from its other cases."""
    folds: int | None = None
    """For a merged model, how many members were each scored on their own test rows in its place."""
    original: Trial
    changes: dict[str, Trial]
