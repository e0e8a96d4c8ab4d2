"""What a reader must know before trusting a figure. Cards and boards say it in the same words."""

from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.result import Record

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


def chosen_on_test(record: Record) -> bool:
    return record.training is not None and record.training.selected_on == "test"
