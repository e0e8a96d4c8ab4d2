"""FairDisCo as users hold it: a network that predicts, loads, saves and uploads."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from huggingface_hub import PyTorchModelHubMixin

from fairdisco_hub.models import prediction, storage
from fairdisco_hub.models.network import Network
from fairdisco_hub.models.upload import upload


class FairDisCo(Network, PyTorchModelHubMixin):
    """A diagnosis head on a representation z, with a skin-type head and a projection head beside it.

    Args:
        backbone: Any timm name, with or without a tag, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`.
        num_classes: The number of classes, where `label_names` is not given.
        pretrained: Start the backbone from its published weights. The heads are always fresh.
        heads: Any of `group`, `projection` and `group_input` (ATRB's skin type, added to z).
        neck_width: The width of a non-linear layer between the backbone and z; 0 for none.
        model_args: Passed to the backbone, as in `timm.create_model`.
    """

    def probabilities(
        self, squares: np.ndarray, groups: Sequence[str] | None = None, precision: str = "fp32"
    ) -> np.ndarray:
        """uint8 squares from `framing` (B, side, side, 3) to probabilities (B, classes)."""
        codes = prediction.group_codes(self, groups, len(squares))
        return prediction.probabilities(self, squares, codes, precision)

    def predict(
        self,
        images: prediction.Pictures,
        *,
        skin_type: prediction.SkinTypes = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> list[dict[str, float]]:
        """Each image's probability for each class.

        `images` are files, folders (in name order), PIL images, or RGB arrays and tensors of uint8 or of
        floats from 0 to 1. An unreadable file in a folder is logged and gives an empty dict; one named
        directly is an error. ATRB needs `skin_type`: one for all the images, or one for each.
        """
        found = prediction.answers(prediction.probabilities, self, images, skin_type, batch_size, precision)
        return [
            {} if row is None else dict(zip(self.classes, row.tolist(), strict=True))
            for row in prediction.rows_of(found)
        ]

    def embed(
        self,
        images: prediction.Pictures,
        *,
        skin_type: prediction.SkinTypes = None,
        batch_size: int = 32,
        precision: str = "fp32",
    ) -> np.ndarray:
        """The representation z that the classifier reads, (images, head_hidden_size), in float32.

        It takes what `predict` takes. An unreadable file in a folder is logged and gives a row of NaN.
        """
        found = prediction.answers(prediction.representations, self, images, skin_type, batch_size, precision)
        unread = np.full(self.head_hidden_size, np.nan)
        rows = [unread if row is None else row for row in prediction.rows_of(found)]
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.head_hidden_size)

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
        """Load a folder or a Hub id, strictly, in evaluation mode. No code or pickle is read."""
        folder, _ = storage.locate(
            pretrained_model_name_or_path,
            revision,
            token=token,
            cache_dir=cache_dir,
            force_download=force_download,
            local_files_only=local_files_only,
        )
        return storage.load(cls, folder)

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

        Options: `private` (True), `token`, `licence`, `include_hashes` and `commit_message`.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), repo_id, **options)
