"""The proof that a saved model gives the answers of the network that was trained and tested."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import torch

from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.network import evaluating, to_network_input
from fairdisco_hub.training.encoders import EndToEnd

PICTURES = 8
# Room for a GPU's TF32, whose rounding depends on the kernel that it picks.
_MOST_DIFFERENCE = 5e-3


def check_saved(encoder: EndToEnd, folder: Path, squares: np.ndarray, groups: np.ndarray) -> None:
    """Load the model in `folder`, and refuse it unless it answers as `encoder` does on these pictures."""
    device, settings = encoder.model.device, encoder.settings
    remedy = (
        f"If the method {settings.method} changes the network, let it change only the weights, and keep its "
        f"own layers on the method. If not, {settings.backbone} is unsupported: choose another --backbone."
    )
    try:
        saved = FairDisCo.from_pretrained(folder).to(device)
    except FairDiscoError as error:
        cause = cause_of(error.__cause__ or error)
        raise FairDiscoError(f"The model does not load once it is saved ({cause}). {remedy}") from error
    codes = torch.from_numpy(groups).to(device)
    with evaluating(encoder), evaluating(saved):
        tested = encoder.logits_of_pictures(torch.from_numpy(squares).to(device), codes)
        loaded = saved(to_network_input(saved, squares), codes)
    difference = float((tested.softmax(dim=1) - loaded.softmax(dim=1)).abs().max())
    if not difference <= _MOST_DIFFERENCE:
        raise FairDiscoError(
            f"The saved model is not the one that is tested: their probabilities differ by {difference:.2g}. "
            + remedy
        )


def check_saves(encoder: EndToEnd, squares: np.ndarray, groups: np.ndarray) -> None:
    """Check the same before any training, leaving the model and the random state as they are."""
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        copy.deepcopy(encoder.model).save_pretrained(folder)
        check_saved(encoder, Path(folder), squares, groups)
