"""FairDisCo as users hold it: a network that predicts, loads, saves and uploads."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import xxhash
from huggingface_hub import PyTorchModelHubMixin
from torch import Tensor

from fairdisco_hub.background import in_batches
from fairdisco_hub.images.inputs import Pictures
from fairdisco_hub.models import storage
from fairdisco_hub.models.answering.predictor import LogitsAndZ, Predictor, SkinTypes, encode_groups
from fairdisco_hub.models.features import choose_pass_size, skipping_unread_patches
from fairdisco_hub.models.lineage import keep_if_current
from fairdisco_hub.models.network import Network, evaluating, to_group_input, to_network_input
from fairdisco_hub.models.precision import autocast
from fairdisco_hub.models.saliency import compute_saliency, find_class
from fairdisco_hub.models.upload import upload
from fairdisco_hub.records.later_tests import LaterTests
from fairdisco_hub.records.model import Familiarity, Lineage
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Record


class FairDisCo(Network, Predictor, PyTorchModelHubMixin):
    """A diagnosis head on a representation z, with a skin-type head and a projection head beside it.

    Args:
        backbone: Any timm name, with or without a tag, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`. Several
            names joined by `+` stand side by side.
        num_classes: The number of classes, where `label_names` is not given.
        pretrained: Start the backbone from its published weights. The heads are always fresh.
        kinds: Kinds of diagnosis for the head to predict, each with the class that it adds to.
        whole_frame: See the whole photograph, squeezed into a square, or else its central square.
        heads: Any of `group`, `projection` and `group_input` (ATRB's skin type, added to z).
        neck_width: The width of a non-linear layer between the backbone and z; 0 for none.
        standardise: Standardise the backbone's features, by figures that training fits.
        model_args: Passed to the backbone, as in `timm.create_model`.
    """

    __jit_unused_properties__ = [
        *Network.__jit_unused_properties__,
        *("record", "lineage", "operating_point", "familiarity", "later_tests"),
    ]
    _digested = (b"", "")  # A checksum of the weights, and their digest.

    @property
    def record(self) -> Record | None:
        """The result of the training that the model was saved with."""
        return self.attachments.record

    @property
    def lineage(self) -> Lineage:
        """Every finished training of these weights, with its data and licences."""
        return self.spec.lineage

    @property
    def operating_point(self) -> OperatingPoint | None:
        """What `fairdisco threshold` chose, for as long as the weights are those that it was chosen for."""
        return keep_if_current(self.attachments.operating_point, self.weights_digest)

    @operating_point.setter
    def operating_point(self, point: OperatingPoint | None) -> None:
        storage.set_operating_point(self, point)

    @property
    def familiarity(self) -> Familiarity | None:
        """The check for unfamiliar pictures, for as long as the weights are those that it was fitted to."""
        return keep_if_current(self.attachments.familiarity, self.weights_digest)

    @familiarity.setter
    def familiarity(self, check: Familiarity | None) -> None:
        self.attachments.familiarity = check

    @property
    def later_tests(self) -> LaterTests | None:
        """What `benchmark --add-to-card` stored, for as long as the weights are those that were tested."""
        return keep_if_current(self.attachments.later_tests, self.weights_digest)

    def probabilities(
        self, squares: np.ndarray, groups: Sequence[str] | None = None, precision: str = "fp32"
    ) -> np.ndarray:
        """Turn uint8 squares from `framing` (B, side, side, 3) into probabilities (B, classes)."""
        return self._outputs(squares, encode_groups(self, groups, len(squares)), precision).probabilities

    def _outputs(self, squares: np.ndarray, codes: np.ndarray | None, precision: str) -> LogitsAndZ:
        return LogitsAndZ(*self._run_in_passes(self.compute_outputs, squares, codes, precision))

    def _run_in_passes(
        self,
        forward: Callable[[Tensor, Tensor | None], list[Tensor]],
        squares: np.ndarray,
        codes: np.ndarray | None,
        precision: str,
    ) -> list[np.ndarray]:
        passes = []
        with evaluating(self), autocast(self.device, precision), skipping_unread_patches(self.net):
            for rows in in_batches(np.arange(len(squares)), choose_pass_size(self.device, precision)):
                groups = to_group_input(self, None if codes is None else codes[rows])
                outputs = forward(to_network_input(self, squares[rows]), groups)
                # Copied, since a class token is a view that would keep all its patch tokens alive.
                passes.append([output.to(torch.float32, copy=True) for output in outputs])
        return [torch.cat(parts).cpu().numpy() for parts in zip(*passes, strict=True)]

    def weights_digest(self) -> str:
        """Digest the values, alike whether they are stored in half or full precision."""
        # Every `assess` asks whether the weights have changed. A checksum tells that far sooner than SHA-256.
        checksum = xxhash.xxh3_128()
        for name, tensor in self.state_dict().items():
            checksum.update(f"{name} {tensor.dtype}".encode())
            checksum.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
        if self._digested[0] != checksum.digest():
            self._digested = checksum.digest(), super().weights_digest()
        return self._digested[1]

    def embed(
        self,
        images: Pictures,
        *,
        skin_type: SkinTypes = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> np.ndarray:
        """Compute the representation z that the classifier reads, (images, head_hidden_size), in float32.

        It takes what `predict` takes. An unreadable file in a folder is logged and gives a row of NaN.
        """

        def forward(pixels: Tensor, groups: Tensor | None) -> list[Tensor]:
            return [self.forward_head(self.forward_features(pixels), True, groups)]

        def compute(squares: np.ndarray, codes: np.ndarray | None) -> np.ndarray:
            return self._run_in_passes(forward, squares, codes, precision)[0]

        return _stack(self._each(compute, images, skin_type, batch_size), (self.head_hidden_size,))

    def explain(
        self, images: Pictures, *, label: str | None = None, skin_type: SkinTypes = None, batch_size: int = 32
    ) -> np.ndarray:
        """Compute saliency maps (images, size, size): from 0 to 1, how much each part speaks for a class.

        A map covers the view that the model sees. It is for the class `label`, or else for each
        image's most probable one. It takes what `predict` takes; an unreadable file in a folder gives NaN.
        """
        target, size = find_class(self, label), self.spec.image_size
        maps = self._each(partial(compute_saliency, self, target=target), images, skin_type, batch_size)
        return _stack(maps, (size, size))

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        pretrained_model_name_or_path: str | Path,
        *,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        force_download: bool = False,
        local_files_only: bool = False,
    ) -> Self:
        """Load `fairdisco-skin`, a folder or a Hub id, in evaluation mode. No code or pickle is read."""
        hub: dict[str, Any] = {"token": token, "cache_dir": cache_dir}
        hub |= {"force_download": force_download, "local_files_only": local_files_only}
        folder, _ = storage.locate(pretrained_model_name_or_path, revision, **hub)
        return storage.load(cls, folder, **hub)

    def save_pretrained(
        self,
        save_directory: str | Path,
        *,
        repo_id: str | None = None,
        push_to_hub: bool = False,
        **push_to_hub_kwargs: Any,
    ) -> str | None:
        """Write the folder that this package, stock timm and transformers all load.

        A README of your own there is kept, and any other file of yours in the way is an error.
        """
        storage.save(self, Path(save_directory))
        if push_to_hub:
            return self.push_to_hub(repo_id or Path(save_directory).name, **push_to_hub_kwargs)
        return None

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload one commit.

        A public repository is refused without `private=False`, and one that holds another model without
        `overwrite=True`. The other options are `token`, `licence`, `include_hashes` and `commit_message`.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), repo_id, **options)


def _stack(found: Iterable[np.ndarray | None], shape: tuple[int, ...]) -> np.ndarray:
    rows = [np.full(shape, np.nan) if row is None else row for row in found]
    return np.array(rows, dtype=np.float32).reshape(len(rows), *shape)
