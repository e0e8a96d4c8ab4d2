"""The boards are flattened to names and values here, for the CSV and for what `--json` prints."""

import pandas as pd

from fairdisco_hub.auditing.across import CrossDatasetEntry, find_lowest
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.findings import find_most_missed
from fairdisco_hub.auditing.like_for_like import MethodTrial
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Cases, Estimate, Subset
from fairdisco_hub.reports.boards.findings import describe_board
from fairdisco_hub.reports.boards.models import Model
from fairdisco_hub.reports.boards.overview import give_answer
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.sections import MISS_METRICS
from fairdisco_hub.tables import spreadsheet_text

CSV_MARK = rb"\Aboard,rank,name,test_digest"

Fields = dict[str, object]


def write_csv(boards: list[Board]) -> str:
    """Write one row for each entry of each board. The paper's figures are not among them."""
    rows = [
        {"board": board.title, "rank": None, "name": None, "test_digest": board.digest, "n": board.n}
        | _flatten_entry(entry)
        | {"caveats": " ".join([*entry.leaks, *board.caveats]), "scale": board.data.scale}
        for board in boards
        for entry in board.entries
    ]
    texts = [{column: _format_field(value) for column, value in row.items()} for row in rows]
    return pd.DataFrame(texts).to_csv(index=False, lineterminator="\n")


def _format_field(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None else str(value)


def flatten_boards(shown: Leaderboard) -> Fields:
    described = [
        {"title": board.title, "test_digest": board.digest, "n": board.n, "caveats": board.caveats}
        | {"scale": board.data.scale, "findings": describe_board(board), "test_set": board.identity}
        | {"entries": [_flatten_entry(entry) for entry in board.entries]}
        for board in shown.boards
    ]
    view = shown.across
    return {
        "answer": give_answer(shown.models),
        "models": list(map(_flatten_model, shown.models)),
        "methods": list(map(_flatten_method, shown.methods)),
        "boards": described,
        "across": [_flatten_traveller(one, list(view.metrics)) for one in view.travellers] if view else [],
    }


def _flatten_model(model: Model) -> Fields:
    tests: Fields = {}
    for test in model.tests:
        fields: Fields = {"external": test.trial in model.results.external, "counted_at": test.rule}
        fields |= {"board": test.trial.board.title, "entry": test.trial.entry.name}
        if misses := test.misses:
            fields |= {name: getattr(misses.overall, name) for name in Cases.model_fields}
            for title, parts in (("diagnoses", misses.kinds), ("bands", misses.bands)):
                fields[title] = {
                    name: one.model_dump(include=set(Cases.model_fields)) for name, one in parts.items()
                }
        tests[test.trial.dataset] = fields
    described = {"name": model.name, "loading": model.loading, "parameters": model.parameters}
    return described | {"licence": model.terms.kept, "tests": tests}


def _flatten_method(trial: MethodTrial) -> Fields:
    fields = {"board": trial.board.title, "entry": trial.entry.name, "base": trial.base.name}
    changes = {name: change.model_dump() for name, change in trial.changes.items()}
    return fields | {"also_differs": trial.also_differs, "changes": changes}


def _flatten_entry(entry: Entry) -> Fields:
    standing, model, probe, worst = entry.standing, entry.record.model, entry.probe, entry.worst_band
    fields: Fields = {"rank": standing.rank, "name": entry.name, "seeds": len(entry.seeds) or 1}
    fields |= {"why_unranked": standing.why_unranked, "repeats": len(entry.repeats)}
    # `score` keeps its released meaning, though the worst-case AUC gives the rank.
    fields |= _flatten_estimate("score", worst.estimate) | {"score_sd": worst.spread}
    for name, metric in METRICS.items():
        if not metric.needs_positive:
            fields |= {name: entry.value(name), f"{name}_sd": entry.spread.get(name)}
    chance = entry.audit.metrics["eom"].chance
    fields |= {"eom_chance_low": chance and chance.low, "eom_chance_high": chance and chance.high}
    fields |= {"probe_linear": probe and probe.linear, "probe_nonlinear": probe and probe.nonlinear}
    fields |= {"parameters": model.parameters, "hub_id": model.hub_id, "revision": model.revision}
    fields["flags"] = ", ".join(entry.flags)
    fields |= {f"accuracy_group_{name}": group.accuracy.value for name, group in entry.audit.groups.items()}
    fields |= {"score_band": worst.band, "beaten_by": len(standing.beaten_by or ())}
    fields |= {"trained_on": ", ".join(entry.runs[0].trained_on) or None, "positive": entry.positive}
    if audit := entry.band_audit:
        fields |= dict(audit.cases or {})
        for name, estimate in audit.metrics.items():
            if not METRICS[name].needs_prevalence:
                fields |= _flatten_estimate(name, estimate)
        fields |= _flatten_estimate("worst_case_auc", standing.score)
        fields["sensitivity_gap_p_value"] = audit.metrics["sensitivity_gap"].p_value
        fields["sensitivity_gap_adjusted_p_value"] = audit.metrics["sensitivity_gap"].adjusted_p_value
        fields["most_missed"] = ", ".join(find_most_missed(audit))
        fields["unanswered"] = audit.unanswered and audit.unanswered.rows
        for band, group in audit.groups.items():
            fields[f"unanswered_band_{band}"] = group.unanswered and group.unanswered.rows
            fields |= {f"{name}_band_{band}": count for name, count in group.cases or ()}
            for name in MISS_METRICS:
                fields |= _flatten_estimate(f"{name}_band_{band}", getattr(group, name) or Estimate())
            fields[f"expected_sensitivity_band_{band}"] = group.expected_sensitivity
        for name, kind in audit.diagnoses.items():
            fields |= _flatten_subset(f"diagnosis_{name.replace(' ', '_')}", kind)
        if rest := audit.without_precancerous:
            fields |= _flatten_subset("without_precancerous", rest)
    if (overlap := entry.overlap) and (overlap.images or overlap.left_out):
        fields |= {"overlap": overlap.images, "overlap_left_out": overlap.left_out}
    return fields


def _flatten_subset(suffix: str, subset: Subset) -> Fields:
    """Give the counts, and the figures that these rows define."""
    fields: Fields = {f"{name}_{suffix}": count for name, count in subset.cases}
    for name, figure in subset:
        if isinstance(figure, Estimate) and figure.value is not None:
            fields |= _flatten_estimate(f"{name}_{suffix}", figure)
    return fields


def _flatten_traveller(traveller: CrossDatasetEntry, metrics: list[str]) -> Fields:
    fields: Fields = {"name": traveller.home.entry.name, "trained_on": traveller.trained_on}
    fields["test_digests"] = {dataset: trial.board.digest for dataset, trial in traveller.trials.items()}
    for name in metrics:
        elsewhere = find_lowest(traveller.external, name)
        fields[name] = {
            "own": traveller.own_figure(name).model_dump(),
            "external": (elsewhere.figure(name) if elsewhere else Estimate()).model_dump(),
            "drop": (traveller.drop(name, elsewhere) if elsewhere else Estimate()).model_dump(),
            "datasets": {key: trial.figure(name).model_dump() for key, trial in traveller.trials.items()},
            "without_precancerous": {
                key: figure.model_dump()
                for key, trial in traveller.trials.items()
                if (figure := getattr(trial.entry.audit.without_precancerous, name, None))
            },
        }
    return fields


def _flatten_estimate(name: str, estimate: Estimate) -> Fields:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
