"""Truth given as a 1 among 0s."""

import re

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.columns import Asked
from fairdisco_hub.auditing.score_columns import NO_CLASS, may_hold_scores, parsed_header
from fairdisco_hub.tables import Table, label_key

_ONE_HOT = re.compile(r"(?:y[ _]?true|true|truth|label|target|gt|y)[ _.:-](.+)", re.IGNORECASE)


def one_hot_codes(values: np.ndarray) -> np.ndarray | None:
    """The place of each row's single 1 among 0s; None unless every row is so."""
    one_hot = np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
    return values.argmax(axis=1) if one_hot else None


def one_hot_truth(table: Table, label: str | None, asked: Asked) -> tuple[pd.Series, list[str]] | None:
    """The labels and their columns, from one-hot lists in `label` or from a column for each class."""
    scored = [parsed[1] for column in table.columns if (parsed := parsed_header(column))]
    if label is not None:
        if (values := table.lists(label)) is None:
            return None
        if values.shape[1] == 1:
            return pd.Series(values[:, 0]), [label]
        columns = [label]
        in_order = not asked.classes and len(scored) == values.shape[1]
        names = scored if in_order else [str(code) for code in range(values.shape[1])]
    else:
        headed = {
            column: match[1]
            for column in table.columns
            if (match := _ONE_HOT.fullmatch(column))
            and not may_hold_scores(column)
            and not NO_CLASS.fullmatch(label_key(match[1]))
        }
        classes = set(map(label_key, asked.classes or scored))
        headed = (
            headed if len(headed) > 1 else {one: one for one in table.columns if label_key(one) in classes}
        )
        if len(headed) < 2:
            return None
        columns, names = list(headed), list(headed.values())
        table.load(columns)
        flags = [table.labels(column).isin(["1", "true"]) for column in columns]
        values = np.column_stack(flags)
    table.refuse(
        ~np.isin(values, (0, 1)).all(axis=1) | (values.sum(axis=1) != 1),
        columns[0],
        "the true class is not one 1 among 0s. "
        "Mend the row, or name a column of classes with --label-column.",
    )
    return pd.Series(np.array(names, dtype=object)[values.argmax(axis=1)]), columns
