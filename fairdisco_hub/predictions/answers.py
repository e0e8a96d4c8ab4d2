"""The table that `predict --csv` writes, and what an audit must know to read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.columns import TableOptions, find_label_column
from fairdisco_hub.predictions.from_table import guess_predictions
from fairdisco_hub.predictions.own_table import (
    read_stated_positive,
    state_decision,
    with_stated_threshold,
    write_table,
)
from fairdisco_hub.predictions.predictions import MELANOMA_PROBABILITY, PROBABILITY_PREFIX, Predictions
from fairdisco_hub.predictions.score_columns import AT_ODDS
from fairdisco_hub.records.operating_point import Level, OperatingPoint
from fairdisco_hub.tables import Table
from fairdisco_hub.tables.diagnoses import MELANOMA

ANSWERS_MARK = rb"\Aimage,verdict,prediction,"
VERDICT = "verdict"


def write_answers(
    path: Path, answers: Sequence[dict[str, Any]], point: OperatingPoint | None, level: Level | None
) -> None:
    """Write a row for each of `assess`'s answers, which also name their `image`."""
    rows = [
        {"image": one["image"], VERDICT: one["verdict"], "prediction": one["label"]}
        | {"flagged_for": one["flagged_for"], "reason": one["reason"]}
        | {PROBABILITY_PREFIX + name: chance for name, chance in one["probabilities"].items()}
        | ({MELANOMA_PROBABILITY: one["kinds"][MELANOMA]} if MELANOMA in one.get("kinds", ()) else {})
        for one in answers
    ]
    table = pd.DataFrame(rows)
    if point and level and PROBABILITY_PREFIX + point.positive in table:
        table = table.assign(**state_decision(point.positive, level.threshold, level.melanoma_threshold))
    write_table(path, table)


def holds_answers(table: Table) -> bool:
    return {VERDICT, "prediction"} <= set(table.columns)


def read_answers(table: Table, options: TableOptions) -> list[Predictions]:
    """Read the rows that have an answer, and say how many of each class have none."""
    unanswered = table.text(VERDICT) == "no answer"
    if unanswered.all():
        raise FairDiscoError(f"No row of {table.name} has an answer. Its column 'reason' says why.")
    if unanswered.any() and (label := find_label_column(table, options)):
        counts = table.text(label)[unanswered].value_counts()
        table = table.taking(
            ~unanswered,
            f"The model gave no answer for {unanswered.sum():,} of {len(table):,} rows "
            f"({listing(f'{count:,} {name!r}' for name, count in counts.items())}). They are left out, "
            "and count neither as found nor as missed.",
        )
    stated = read_stated_positive(table)
    as_written = options.threshold is None and options.positive is None and not options.class_map
    if not (stated and as_written):
        return guess_predictions(table, options)
    # A threshold explains why a prediction is not the likeliest class.
    return [
        with_stated_threshold(
            replace(read, notes=tuple(note for note in read.notes if not note.startswith(AT_ODDS))),
            table,
            stated,
        )
        for read in guess_predictions(table, replace(options, positive=stated))
    ]
