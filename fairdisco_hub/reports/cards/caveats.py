"""What a reader must know before trusting a figure. Cards and boards say it in the same words."""

from fairdisco_hub.auditing.findings import SMALL_CELL
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.later_tests import LaterTest
from fairdisco_hub.records.result import Record
from fairdisco_hub.tables import band_of

_IN_THE_PAPER = ("fitzpatrick17k", "ddi")

TEST_SELECTED = "The epoch was chosen on the test split, so the figures are optimistic."
NEEDS_GROUP = "It needs each image's skin type as an input at inference."


def data_caveats(data: DataInfo) -> list[str]:
    caveats = []
    if data.synthetic:
        caveats.append("Synthetic data: these figures say nothing about real skin.")
    if data.partial:
        used, whole = sum(data.sizes.values()), max(data.table_rows, 1)
        caveats.append(f"Partial data: {used / whole:.0%} of {data.name} ({used:,} of {whole:,} images).")
        if data.name.lower().startswith(_IN_THE_PAPER):
            caveats[-1] += " Not comparable with the paper."
    return caveats


def later_test_caveats(test: LaterTest) -> list[str]:
    caveats = ["The model never trained on this dataset."] if test.external else []
    if test.overlap and test.overlap.images:
        caveats.append(f"It trained on {test.overlap.images:,} of these images, so the figures are too good.")
    if test.data.scale == "fitzpatrick":
        dark = sum(group.n for key, group in test.audit.groups.items() if band_of(key) == "5-6")
        if dark < SMALL_CELL:
            some = f"only {dark} of its images" if dark else "none of its images"
            caveats.append(f"This test says nothing about dark skin: types 5 and 6 have {some}.")
    return [*caveats, *data_caveats(test.data)]


def chosen_on_test(record: Record) -> bool:
    return record.training is not None and record.training.selected_on == "test"
