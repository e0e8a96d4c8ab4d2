"""Publishing a model with a check of what arrived."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from fairdisco_hub.errors import FairDiscoError, require_extra
from fairdisco_hub.models import storage
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.upload import Commit, Destination, Files, HubError, check_upload, gather_files, send
from fairdisco_hub.publishing.eval_results import gather_eval_results
from fairdisco_hub.publishing.space import gather_space_files
from fairdisco_hub.records.licences import UNKNOWN_LICENCE, settle_licence

log = logging.getLogger(__name__)

LOGIT_TOLERANCE = 1e-5


@dataclass(frozen=True)
class PublishResult:
    """What was sent to the Hub, or in a dry run what would be."""

    files: dict[str, int]
    """The size of each, in bytes."""
    space_files: list[str]
    unchecked: str | None = None
    """Why a dry run could not ask the Hub whether anything stands in the way."""
    commit: Commit | None = None
    logit_difference: float | None = None
    """The most by which the model that was loaded back from the Hub differs."""
    space_url: str | None = None


def publish_model(
    model: str | Path,
    repo: str,
    *,
    public: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    space: bool = False,
    licence: str | None = None,
    hashes: bool | None = None,
    hub_benchmark: str | None = None,
    hub_task: str | None = None,
    hub_metric: str | None = None,
    ask_licence: Callable[[str], str] | None = None,
) -> PublishResult:
    """Put a saved model on the Hugging Face Hub with its card, and check that it loads back.

    Args:
        model: A run, or a model's folder.
        repo: The repository, as `owner/name`.
        public: Make a new repository public, or publish to one that is.
        overwrite: Replace another model there, or edits made to its card on the Hub.
        dry_run: List the files, check the repository, and send nothing.
        space: Also upload the app with this model, as a Space of the same name.
        licence: Its id, where the weights' sources do not settle it.
        hashes: Send the training images' hashes. By default, only if all the data is public.
        hub_benchmark: A benchmark dataset on the Hub that the model was tested on. Its figure there also
            goes into `.eval_results/`, for that dataset's leaderboard.
        hub_task: The id of the benchmark's task; `default` unless given.
        hub_metric: The metric that the task ranks by; `balanced_accuracy` unless given.
        ask_licence: Called with a question, for the `licence`, where one is needed and none is given.
    """
    if (hub_task or hub_metric) and not hub_benchmark:
        raise FairDiscoError("--hub-task and --hub-metric need --hub-benchmark (hub_benchmark= in Python).")
    if space:
        require_extra("app", "gradio")
    folder, _ = storage.locate(Path(model))
    network = storage.load(FairDisCo, folder)
    terms = storage.describe_model(network).terms
    if licence is None and terms.settled is None and not terms.conflict:
        kept = f" The weights keep {terms.kept}." if terms.kept else ""
        if dry_run:
            log.warning("A source's licence is unknown, so publishing will ask (--licence).%s", kept)
            licence = terms.kept or UNKNOWN_LICENCE
        elif ask_licence:
            licence = ask_licence(f"A source's licence is unknown.{kept} Which licence applies")
    files = gather_files(network, folder, repo, licence=licence, include_hashes=hashes)
    app_files = gather_space_files(files, repo, settle_licence(terms, licence)) if space else {}
    if hub_benchmark:
        task, metric = hub_task or "default", hub_metric or "balanced_accuracy"
        files |= gather_eval_results(network, hub_benchmark, task, metric)
    sizes = {
        name: len(contents) if isinstance(contents, bytes) else contents.stat().st_size
        for name, contents in sorted(files.items())
    }
    planned = PublishResult(sizes, sorted(app_files))
    destination = Destination(repo, private=public is not True, overwrite=overwrite)
    app_destination = replace(destination, repo_type="space")
    try:
        check_upload(files, destination)
        if space:
            check_upload(app_files, app_destination)
    except HubError as failure:
        if not dry_run:
            raise
        what = f"{repo} or its Space" if space else repo
        doubt = f"Could not check whether {what} is public or holds another model ({failure.cause})."
        return replace(planned, unchecked=doubt)
    if dry_run:
        return planned
    commit, difference = _send_and_load_back(network, files, destination)
    try:
        space_url = send(app_files, app_destination).url if space else None
    except FairDiscoError as error:
        raise FairDiscoError(
            f"The model was published at {commit.url}, but not its Space. {error}"
        ) from error
    return replace(planned, commit=commit, logit_difference=difference, space_url=space_url)


def _send_and_load_back(model: FairDisCo, files: Files, destination: Destination) -> tuple[Commit, float]:
    """Upload, load the commit back, and return it with the largest difference between the two's logits."""
    commit, repo_id = send(files, destination), destination.repo_id
    # A cache of its own, so that the check reads what the Hub holds.
    with tempfile.TemporaryDirectory() as cache:
        try:
            fetched = FairDisCo.from_pretrained(repo_id, revision=commit.revision, cache_dir=cache)
        except FairDiscoError as error:
            raise FairDiscoError(
                f"{commit.url} was uploaded, but did not load back. Publish it again. {error}"
            ) from error
        difference = (_compute_logits(fetched) - _compute_logits(model)).abs().max().item()
    if not difference <= LOGIT_TOLERANCE:
        raise FairDiscoError(
            f"{commit.url} was uploaded, but its logits differ from the local model's by {difference:.2g}. "
            "Publish it again before anyone uses it."
        )
    return commit, difference


def _compute_logits(model: FairDisCo) -> torch.Tensor:
    shape = (2, *model.pretrained_cfg["input_size"])
    batch = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return model(batch, torch.zeros(2, dtype=torch.long) if model.needs_group else None)
