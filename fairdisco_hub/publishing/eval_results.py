"""A model's figure for the leaderboard of a benchmark dataset on the Hub, as a file of `.eval_results/`."""

import yaml
from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import slug
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.upload import EVAL_RESULTS, Files
from fairdisco_hub.reports.card import Evidence, gather_evidence


def gather_eval_results(model: FairDisCo, dataset: str, task: str, metric: str) -> Files:
    """Write one entry. It has no place for a metric's name or a caveat, so those go in its notes."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    test = _find_test(model, dataset)
    data, audit = test.result.data, test.result.audit
    assert data.hub
    if test.leaks:
        raise FairDiscoError(
            f"The result on {dataset} is too good for a leaderboard. {' '.join(test.leaks)} "
            "Leave out --hub-benchmark (hub_benchmark= in Python)."
        )
    estimate = audit.metrics.get(metric)
    if estimate is None or estimate.value is None:
        defined = listing((name for name, one in audit.metrics.items() if one.value is not None), 30)
        raise FairDiscoError(f"The result on {dataset} has no {metric}. Give --hub-metric one of: {defined}.")
    rows = "all its splits" if data.protocol == "all" else "its test split"
    name = f"{data.hub.id}:{data.hub.configuration}".removesuffix(":default")
    said = f"{METRICS[metric].title} on {audit.n:,} images of {name}, from {rows}."
    entry = EvalResultEntry(
        dataset_id=data.hub.id,
        task_id=task,
        value=round(estimate.value, 4),
        dataset_revision=data.hub.revision,
        notes=" ".join([said, *test.caveats]),
    )
    text = yaml.safe_dump(eval_result_entries_to_yaml([entry]), sort_keys=False, allow_unicode=True)
    return {f"{EVAL_RESULTS}{slug(data.hub.id)}-{slug(task)}.yaml": text.encode()}


def _find_test(model: FairDisCo, dataset: str) -> Evidence:
    """Find the latest result on rows that the dataset itself defines, by the most probable class."""
    own, later = gather_evidence(model.record, model.later_tests.results if model.later_tests else [])
    fitting = [test for test in (*own, *later) if _is_comparable(test, dataset)]
    if not fitting:
        raise FairDiscoError(
            f"The model holds no result on the Hub dataset {dataset}, on its own test split or all its rows, "
            f"and at no threshold. Add one with `fairdisco benchmark MODEL --data {dataset} --out DIR "
            "--add-to-card`: with --protocol all if it has one split, and with --positive if the model has "
            "an operating point." + (" Name a revision by its commit here." if "@" in dataset else "")
        )
    if len(parts := {test.result.data.hub.configuration for test in fitting if test.result.data.hub}) > 1:
        raise FairDiscoError(
            f"The model holds results on several configurations of {dataset}: {listing(sorted(parts))}. "
            "Name one, as OWNER/NAME:CONFIGURATION."
        )
    return ([test for test in fitting if test.result.data.protocol != "all"] or fitting)[-1]


def _is_comparable(test: Evidence, dataset: str) -> bool:
    data = test.result.data
    if data.hub is None or test.result.audit.threshold is not None:
        return False
    address, _, revision = dataset.partition("@")
    is_named = address in (data.hub.id, f"{data.hub.id}:{data.hub.configuration}")
    has_own_rows = (data.protocol, data.split) in (("all", None), ("in-domain", "split column"))
    return is_named and data.hub.revision.startswith(revision) and has_own_rows
