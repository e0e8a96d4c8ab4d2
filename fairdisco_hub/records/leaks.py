"""These sentences say why a stored result is too good. Every output opens with them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fairdisco_hub.records.data import CHOSE_THRESHOLD, PATIENT_TRAINED_ON, TRAINED_ON, DataInfo
from fairdisco_hub.records.result import Overlap, Record

TEST_SELECTED = "The epoch was chosen on the test split, so the figures are optimistic."
_SEEN_BY_THE_MODEL = (TRAINED_ON, PATIENT_TRAINED_ON, CHOSE_THRESHOLD)


def is_contaminated(record: Record) -> bool:
    return bool(record.overlap and record.overlap.images)


def chosen_on_test(record: Record) -> bool:
    return record.training is not None and record.training.selected_on == "test"


def find_crossings(data: DataInfo) -> list[str]:
    """Give the notes on patients and copies that lie on both sides of the split, where there is a split."""
    return [] if data.protocol == "all" else data.crossings


def describe_contamination(overlap: Overlap | None) -> list[str]:
    if not (overlap and overlap.images):
        return []
    return [
        f"Contaminated: the model trained on {overlap.images:,} of these test images, "
        "so the figures are too good."
    ]


def describe_left_out(overlap: Overlap | None) -> list[str]:
    """Say how many images were left out to keep a result clean. That is no leak."""
    if not (overlap and overlap.left_out):
        return []
    return [f"Test images that the model trained on, and that are left out: {overlap.left_out:,}."]


def count_rows_left_out(record: Record) -> int:
    """Count the test rows that are left out because the model, or its threshold, had seen them."""
    counted = sum(map(record.data.count_left_out, _SEEN_BY_THE_MODEL))
    return max(counted, record.overlap.left_out if record.overlap else 0)


def sum_overlaps(records: Iterable[Record]) -> Overlap | None:
    """Add up one model's folds, each with the most of any seed. None is unknown."""
    folds: dict[str, list[Overlap]] = defaultdict(list)
    for record in records:
        if record.overlap:
            folds[record.data.test_digest].append(record.overlap)
    if not folds:
        return None
    return Overlap(
        images=sum(max(seed.images for seed in fold) for fold in folds.values()),
        left_out=sum(max(seed.left_out for seed in fold) for fold in folds.values()),
    )


def describe_leaks(records: Sequence[Record]) -> list[str]:
    """Describe the leaks in one model's folds and seeds, the gravest first."""
    sentences = describe_contamination(sum_overlaps(records))
    # What crosses a split cannot help a model that trained on neither side of it.
    own = (record.data for record in records if not (record.origin and record.origin.external))
    if crossed := next(filter(find_crossings, own), None):
        several = len({record.data.fold for record in records}) > 1
        where = f"Fold {crossed.fold}, for one: " if several else ""
        sentences += [where + note for note in find_crossings(crossed)]
    if any(map(chosen_on_test, records)):
        sentences.append(TEST_SELECTED)
    return sentences


def attribute_sentences(by_model: Mapping[str, Sequence[str]]) -> list[str]:
    """Give each sentence once, with the models that it is about unless it is about them all."""
    about: dict[str, list[str]] = defaultdict(list)
    for name, sentences in by_model.items():
        for sentence in sentences:
            about[sentence].append(name)
    return [
        sentence if len(names) == len(by_model) else f"{', '.join(names)}: {sentence}"
        for sentence, names in about.items()
    ]
