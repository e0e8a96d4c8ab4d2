"""A reader must know these things before trusting a figure. Every report says them in the same words."""

from collections.abc import Iterable, Iterator, Mapping

from fairdisco_hub.auditing.findings import SMALL_CELL, list_data_caveats
from fairdisco_hub.auditing.wording import name_cases
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.identity import is_unseen_namesake
from fairdisco_hub.records.later_tests import LaterTest
from fairdisco_hub.records.leaks import (
    TEST_SELECTED,
    chosen_on_test,
    describe_contamination,
    describe_left_out,
    find_crossings,
)
from fairdisco_hub.records.result import Record
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.tables import SCALES, band_of

# A table's rows and the rest of its caption already name these.
_SAID_ELSEWHERE = {"method", "recipe", "seed", "protocol", "fold", "split"}

SYNTHETIC = "Synthetic data: these figures say nothing about real skin."
NEEDS_GROUP = "It needs each image's skin type as an input at inference."


def explain_group_titles(scale: str | None) -> str:
    """Say what the short names of a scale's groups stand for. Plain categories need nothing."""
    if scale == "fitzpatrick":
        return "T1 to T6 are Fitzpatrick skin types, from 1, the lightest, to 6, the darkest."
    return SCALES[scale].direction if scale in SCALES else ""


def describe_precancerous(audit: Audit, where: str = "") -> list[str]:
    """Say how many of the positive cases are no cancers yet, where any are."""
    if not (audit.cases and (rest := audit.without_precancerous)):
        return []
    count, cases = audit.cases.positives - rest.cases.positives, name_cases(str(audit.positive))
    kind = "is an actinic keratosis, which is" if count == 1 else "are actinic keratoses, which are"
    return [
        f"Of the {audit.cases.positives:,} {cases}{where and f' in {where}'}, {count:,} {kind} precancerous."
    ]


def has_many_precancerous(audit: Audit | None) -> bool:
    """Say whether they weigh so much that even a table with little room gives the figure without them."""
    if not (audit and audit.cases and audit.without_precancerous):
        return False
    return audit.without_precancerous.cases.positives <= 0.8 * audit.cases.positives


def is_external(test: LaterTest) -> bool:
    return test.external or is_unseen_namesake(test.data, test.overlap)


def describe_later_leaks(test: LaterTest, record: Record | None = None) -> list[str]:
    """Say why a later test's figures are too good. `record` is that of the model's training."""
    if is_external(test):
        return describe_contamination(test.overlap)
    selected = [TEST_SELECTED] if record and chosen_on_test(record) else []
    return [*describe_contamination(test.overlap), *find_crossings(test.data), *selected]


def describe_later_scope(test: LaterTest) -> list[str]:
    caveats = ["The model never trained on this dataset."] if is_external(test) else []
    caveats += describe_left_out(test.overlap)
    if test.data.scale == "fitzpatrick":
        dark = sum(group.n for key, group in test.audit.groups.items() if band_of(key) == "5-6")
        if dark < SMALL_CELL:
            some = f"only {dark} of its images" if dark else "none of its images"
            caveats.append(f"This test says nothing about dark skin: types 5 and 6 have {some}.")
    return [*caveats, *list_data_caveats(test.data)]


def describe_settings(records: Mapping[str, Iterable[Record]]) -> str:
    """Name the recipe and every setting that is not the default, for all the models and for each."""
    own = {
        name: list(dict.fromkeys(setting for record in runs for setting in _list_settings(record)))
        for name, runs in records.items()
    }
    shared = [
        setting for setting in next(iter(own.values()), []) if all(setting in one for one in own.values())
    ]
    sentences = [f"Settings: {', '.join(shared)}."] if shared else []
    for name, settings in own.items():
        if further := [setting for setting in settings if setting not in shared and setting not in name]:
            sentences.append(f"For {name}: {', '.join(further)}.")
    return " ".join(sentences)


def _list_settings(record: Record) -> Iterator[str]:
    if record.training is None:
        return
    yield f"recipe={record.training.recipe}"
    for name, default in Settings().model_dump(exclude=_SAID_ELSEWHERE).items():
        value = record.settings.get(name, default)
        if isinstance(value, dict):
            yield from (f"{name}.{key}={item}" for key, item in value.items())
        elif value != default:
            yield f"{name}={str(value).lower() if isinstance(value, bool) else value}"
