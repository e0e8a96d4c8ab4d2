"""The boards as flat names and values: the CSV, and what `--json` prints."""

import csv
import io

from fairdisco_hub.auditing.across import Traveller, lowest
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, Finds
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.boards.glossary import METRICS
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.tables import spreadsheet_text

CSV_MARK = rb"\Aboard,rank,name,test_digest"


def with_spread(value: float | None, spread: float | None) -> str:
    return fraction(value) + ("" if spread is None else f" ±{spread:.3f}")


def group_title(board: Board, group: str) -> str:
    return board.banding.group_title(group)


def as_csv(boards: list[Board]) -> str:
    """Measured results only, one row for each entry of each board."""
    rows = [_csv_row(board, entry) for board in boards for entry in board.entries]
    columns = dict.fromkeys(["board", "rank", "name", *(column for row in rows for column in row)])
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _cell(value) for column, value in row.items()})
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4f}"
    return spreadsheet_text(value) if isinstance(value, str) else value


def _csv_row(board: Board, entry: Entry) -> dict[str, object]:
    """New columns come last, so that the others keep their places."""
    return (
        {"board": board.title, "test_digest": board.digest, "n": board.n}
        | _accuracy_fields(entry)
        | {"caveats": " ".join([*entry.leaks, *board.caveats]), "scale": board.data.scale}
        | entry_fields(entry)
    )


def entry_fields(entry: Entry) -> dict[str, object]:
    fields = _accuracy_fields(entry)
    fields |= {"score_band": entry.standing.band, "beaten_by": len(entry.standing.beaten_by)}
    fields |= {"trained_on": ", ".join(entry.runs[0].trained_on) or None, "positive": entry.positive}
    if found := entry.screening:
        fields |= _finds_fields(found.overall, "") | _with_ends("sensitivity_gap", found.gap)
        fields |= {"sensitivity_gap_p_value": found.gap.p_value, "most_missed": ", ".join(found.most_missed)}
        for band, finds in found.by_group.items():
            fields |= _finds_fields(finds, f"_band_{band}")
    if (overlap := entry.overlap) and (overlap.images or overlap.left_out):
        fields |= {"overlap": overlap.images, "overlap_left_out": overlap.left_out}
    return fields


def traveller_fields(traveller: Traveller, figures: list[str]) -> dict[str, object]:
    fields: dict[str, object] = {"name": traveller.home.entry.name, "trained_on": traveller.trained_on}
    fields["test_digests"] = {dataset: trial.board.digest for dataset, trial in traveller.trials.items()}
    for name in figures:
        elsewhere = lowest(traveller.external, name)
        fields[name] = {
            "own": traveller.own_figure(name).model_dump(),
            "external": (elsewhere.figure(name) if elsewhere else Estimate()).model_dump(),
            "drop": (traveller.drop(name, elsewhere) if elsewhere else Estimate()).model_dump(),
            "datasets": {key: trial.figure(name).model_dump() for key, trial in traveller.trials.items()},
        }
    return fields


def _with_ends(name: str, estimate: Estimate) -> dict[str, object]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _finds_fields(finds: Finds, suffix: str) -> dict[str, object]:
    fields: dict[str, object] = {name + suffix: count for name, count in finds.cases}
    for name in ("sensitivity", "specificity", "positive_auc"):
        fields |= _with_ends(name + suffix, getattr(finds, name))
    return fields


def _accuracy_fields(entry: Entry) -> dict[str, object]:
    standing, model, probe = entry.standing, entry.record.model, entry.probe
    fields: dict[str, object] = {"rank": standing.rank, "name": entry.name, "seeds": len(entry.repeats)}
    fields |= {"score": standing.score, "score_low": standing.low, "score_high": standing.high}
    fields["score_sd"] = standing.spread
    for metric in METRICS:
        fields |= {metric: entry.value(metric), f"{metric}_sd": entry.spread.get(metric)}
    chance = entry.audit.metrics["eom"].chance
    fields |= {"eom_chance_low": chance and chance.low, "eom_chance_high": chance and chance.high}
    fields |= {"probe_linear": probe and probe.linear, "probe_nonlinear": probe and probe.nonlinear}
    fields |= {"parameters": model.parameters, "hub_id": model.hub_id, "revision": model.revision}
    fields["flags"] = ", ".join(entry.flags)
    return fields | {
        f"accuracy_group_{name}": group.accuracy.value for name, group in entry.audit.groups.items()
    }
