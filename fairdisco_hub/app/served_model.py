"""One model, shared by every page and request. With an exported model, nothing here imports torch."""

import threading
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.images.inputs import DECODING_THREADS
from fairdisco_hub.images.overlay import draw_overlay
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.answering.predictor import Predictor, encode_groups

if TYPE_CHECKING:
    from fairdisco_hub.models.classifier import FairDisCo


class UnreadableError(FairDiscoError):
    """An upload is no picture that can be read."""


class ServedModel:
    def __init__(self, model: Predictor, name: str | None = None) -> None:
        self.model = model
        self.network = None if isinstance(model, OnnxModel) else cast("FairDisCo", model)
        """The same model, unless it is an exported one, which has no record and no gradients."""
        record = self.network.record if self.network else None
        self.name: str = record.name if record else name or "A skin-lesion classifier"
        self.point = point = model.operating_point
        self.sensitivities = [level.sensitivity for level in point.list_levels()] if point else []
        # A saliency map hooks into the network's layers, where it would see another request's photograph.
        self._computing = threading.Lock()
        self._decoding = threading.Semaphore(DECODING_THREADS)

    def frame(self, upload: Upload) -> np.ndarray:
        """Decode an upload into a batch of one square."""
        try:
            with self._decoding:
                return self.model.framing(decode(upload.contents))[None]
        except FairDiscoError as error:
            raise UnreadableError(f"{upload.name} cannot be read: {error}.") from error

    def assess(
        self, squares: np.ndarray, skin_type: str | None = None, sensitivity: float | None = None
    ) -> dict[str, Any]:
        codes = encode_groups(self.model, [skin_type], 1)
        with self._computing:
            return self.model._assessing("fp32", sensitivity)(squares, codes)[0]

    def draw_saliency(
        self, squares: np.ndarray, skin_type: str | None, found: dict[str, Any]
    ) -> tuple[str, bytes]:
        """Give the class that the map speaks for, and the map as a PNG."""
        if self.network is None:
            raise FairDiscoError("An exported model draws no saliency map.")
        from fairdisco_hub.models import saliency  # It imports torch.

        label = saliency.choose_explained_class(found, self.point)
        codes, target = encode_groups(self.model, [skin_type], 1), saliency.find_class(self.network, label)
        with self._computing:
            (weights,) = saliency.compute_saliency(self.network, squares, codes, target)
        return label, draw_overlay(self.model.framing.centre(squares)[0], weights, label)
