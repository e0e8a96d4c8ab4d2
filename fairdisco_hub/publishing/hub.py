"""Publishing a model with a check of what arrived."""

import tempfile

import torch

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.upload import Commit, Destination, Files, send

LOGIT_TOLERANCE = 1e-5


def publish(model: FairDisCo, files: Files, destination: Destination) -> tuple[Commit, float]:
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
        difference = (_logits(fetched) - _logits(model)).abs().max().item()
    if not difference <= LOGIT_TOLERANCE:
        raise FairDiscoError(
            f"{commit.url} was uploaded, but its logits differ from the local model's by {difference:.2g}. "
            "Publish it again before anyone uses it."
        )
    return commit, difference


def _logits(model: FairDisCo) -> torch.Tensor:
    shape = (2, *model.pretrained_cfg["input_size"])
    batch = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return model(batch, torch.zeros(2, dtype=torch.long) if model.needs_group else None)
