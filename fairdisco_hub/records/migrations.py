"""What earlier releases stored, brought to today's form.

A migration takes plain JSON and runs on reading, before validation, so that no other code meets an old form.
Its texts and numbers are frozen: they say what a release did, whatever today's code does.
"""

from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.files import read_mapping
from fairdisco_hub.metrics.intervals import wilson
from fairdisco_hub.tables import band_of

Json = dict[str, Any]

_EARLIER = read_mapping(Path(__file__).with_suffix(".yaml"), "table of earlier releases")
CHANGED_DEFAULTS = (
    *("keep_unknown_groups", "find_duplicates", "whole_frame"),
    *("neck_activation", "neck_dropout", "standardise", "predict_kinds", "weight_decay"),
    "gradient_accumulation_steps",
)
"""A default, a recipe or a launcher gives these other values than it did, so an earlier run keeps its own."""
_NAMED_SPLITS = {"fitz-third-v1", "milk10k-v1"}
_IN_A_NOTE_ON_CROSSINGS = ("in more than one split", "Scores may be too high")


def migrate_record(stored: Json) -> Json:
    record = _migrate_result(stored)
    record["datasets"] = [_migrate_result(part) for part in stored.get("datasets", [])]
    description = _EARLIER["method_descriptions"].get(stored["model"].get("method"))
    record["model"] = {"method_description": description} | stored["model"]
    if stored.get("training"):
        record["settings"] = migrate_settings(stored.get("settings", {}))
    if stored["format"] < 3 and stored.get("training"):
        record["training"] = stored["training"] | {"command": _migrate_command(record)}
    if stored["format"] < 3 and stored["kind"] == "benchmark":
        record["find_duplicates"] = False
    return record


def migrate_later_tests(stored: Json) -> Json:
    return stored | {"results": [_migrate_result(result) for result in stored.get("results", [])]}


def migrate_run(stored: Json) -> Json:
    """Migrate a run.json."""
    return stored | {"settings": migrate_settings(stored["settings"])}


def migrate_settings(stored: Json) -> Json:
    """Fill in the settings that a release did not store, with what that release did."""
    return _EARLIER["settings"] | stored


def _migrate_command(record: Json) -> str:
    """Add the flags that a command of record format 1 or 2 needs today for the same network and rows."""
    command, settings, data = record["training"]["command"], record["settings"], record["data"]
    if settings["recipe"] == "frozen":
        command = command.replace("--recipe frozen", "--recipe frozen-crop")
    elif settings["recipe"] != "paper":
        command += " --set whole_frame=false"
    if set(str(settings["split"]).split(",")) <= _NAMED_SPLITS or settings["protocol"].startswith("paper-"):
        return command
    if not (data.get("public") or data.get("synthetic")):
        if record["audit"].get("patients") is None and settings["patient_column"] is None:
            command += " --patient-column none"
        if data.get("fold") is not None and settings["split"] is None:
            command += " --split new"
    if settings["protocol"].startswith("out-domain") or settings["keep_unknown_groups"]:
        return f"{command} --no-find-duplicates"
    return f"{command} --drop-unknown-groups --no-find-duplicates"


def _migrate_result(stored: Json) -> Json:
    return stored | {"data": _migrate_data(stored["data"]), "audit": _migrate_audit(stored["audit"])}


def _migrate_data(stored: Json) -> Json:
    added: Json = {"url": _EARLIER["dataset_pages"].get(stored["name"])}
    # The first release took any groups that read as skin types for skin types.
    if "scale" not in stored and not all(band_of(group) for group in stored["groups"]):
        added |= {"scale": "categories", "attribute": "group"}
    if stored["protocol"] != "all":
        notes = stored.get("notes", [])
        added["crossings"] = [one for one in notes if any(words in one for words in _IN_A_NOTE_ON_CROSSINGS)]
    return added | stored


def _migrate_audit(stored: Json) -> Json:
    """Count the misses of the first release, which stored rates by group alone."""
    if not stored.get("positive") or stored.get("cases"):
        return stored
    groups = {
        key: group | {"cases": group.get("cases") or _count_cases(group, stored["positive"])}
        for key, group in stored["groups"].items()
    }
    if stored.get("unknown_group") or not groups:  # Nothing tells how the rows with no group fared.
        return stored | {"groups": groups}
    cases = {
        name: sum(group["cases"][name] for group in groups.values())
        for name in ("positives", "missed", "negatives", "false_alarms")
    }
    rates = {
        "sensitivity": _estimate_rate(cases["missed"], cases["positives"], stored.get("patients")),
        "specificity": _estimate_rate(cases["false_alarms"], cases["negatives"], stored.get("patients")),
    }
    return stored | {"groups": groups, "cases": cases, "metrics": stored["metrics"] | rates}


def _count_cases(group: Json, positive: str) -> dict[str, int]:
    positives = group["support"].get(positive, 0)
    negatives = group["n"] - positives
    sensitivity = (group.get("sensitivity") or {}).get("value") or 0
    specificity = (group.get("specificity") or {}).get("value") or 0
    return {
        "positives": positives,
        "missed": round(positives * (1 - sensitivity)),
        "negatives": negatives,
        "false_alarms": round(negatives * (1 - specificity)),
    }


def _estimate_rate(wrong: int, rows: int, patients: int | None) -> Json:
    if not rows:
        return {"reason": "There is no such case."}
    rate = 1 - wrong / rows
    if patients:  # Counts give no interval where rows share patients.
        return {"value": rate}
    low, high = wilson(np.array([rate]), np.array([rows]))
    return {"value": rate, "low": float(low[0]), "high": float(high[0])}
