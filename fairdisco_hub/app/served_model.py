"""One model, shared by every page and request. With an exported model, nothing here imports torch."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.images.inputs import DECODING_THREADS
from fairdisco_hub.images.overlay import draw_overlay
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.answering.predictor import Predictor, encode_groups
from fairdisco_hub.models.answering.verdicts import Answer

if TYPE_CHECKING:
    from fairdisco_hub.models.classifier import FairDisCo


_LARGEST_BATCH = 8


class UnreadableError(FairDiscoError):
    """An upload is no picture that can be read."""


class _Question(NamedTuple):
    squares: np.ndarray
    codes: np.ndarray | None
    sensitivity: float | None
    answer: Future[Answer]


class ServedModel:
    """Requests decode side by side. One thread has the model, and answers those that wait in one batch."""

    def __init__(self, model: Predictor, name: str | None = None) -> None:
        self.model = model
        self.network = None if isinstance(model, OnnxModel) else cast("FairDisCo", model)
        """The same model, unless it is an exported one, which has no record and no gradients."""
        record = self.network.record if self.network else None
        self.name: str = record.name if record else name or "A skin-lesion classifier"
        self.point = point = model.operating_point
        self.sensitivities = [level.sensitivity for level in point.list_levels()] if point else []
        # A saliency map hooks into the network's layers, where it would see another request's photograph.
        # And torch would start a team of threads, with memory of its own, for every thread that called it.
        self._model_thread = ThreadPoolExecutor(1)
        self._waiting: SimpleQueue[_Question] = SimpleQueue()
        self._decoding = threading.Semaphore(DECODING_THREADS)

    def frame(self, upload: Upload) -> np.ndarray:
        """Decode an upload into a batch of one square."""
        try:
            with self._decoding:
                framing = self.model.framing
                return framing(decode(upload.contents, framing.least_decoded_side))[None]
        except FairDiscoError as error:
            raise UnreadableError(f"{upload.name} cannot be read: {error}.") from error

    def assess(
        self, squares: np.ndarray, skin_type: str | None = None, sensitivity: float | None = None
    ) -> Answer:
        question = _Question(squares, encode_groups(self.model, [skin_type], 1), sensitivity, Future())
        self._waiting.put(question)
        self._model_thread.submit(self._answer_waiting)
        return question.answer.result()

    def _answer_waiting(self) -> None:
        taken = [self._waiting.get() for _ in range(min(self._waiting.qsize(), _LARGEST_BATCH))]
        for sensitivity in {question.sensitivity for question in taken}:
            batch = [question for question in taken if question.sensitivity == sensitivity]
            try:
                squares = np.concatenate([question.squares for question in batch])
                codes = [question.codes for question in batch if question.codes is not None]
                assess = self.model._assessing("fp32", sensitivity)
                answers = assess(squares, np.concatenate(codes) if codes else None)
            except Exception as error:
                for question in batch:
                    question.answer.set_exception(error)
            else:
                for question, answer in zip(batch, answers, strict=True):
                    question.answer.set_result(answer)

    def draw_saliency(
        self, squares: np.ndarray, skin_type: str | None, found: dict[str, Any]
    ) -> tuple[str, bytes]:
        """Give the class that the map speaks for, and the map as a PNG."""
        if self.network is None:
            raise FairDiscoError("An exported model draws no saliency map.")
        from fairdisco_hub.models import saliency  # It imports torch.

        label = saliency.choose_explained_class(found, self.point)
        codes, target = encode_groups(self.model, [skin_type], 1), saliency.find_class(self.network, label)
        drawing = self._model_thread.submit(saliency.compute_saliency, self.network, squares, codes, target)
        (weights,) = drawing.result()
        return label, draw_overlay(self.model.framing.centre(squares)[0], weights, label)
