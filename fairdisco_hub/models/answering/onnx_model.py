"""An exported model in ONNX Runtime. It imports no torch, which is most of the time to a first answer."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, is_out_of_memory, require_extra
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models.answering.predictor import LogitsAndZ, Predictor
from fairdisco_hub.records.exported import GROUPS, KINDS, LOGITS, PIXELS, REPRESENTATION, read_metadata
from fairdisco_hub.records.model import Familiarity
from fairdisco_hub.records.operating_point import OperatingPoint

# On a CPU, a larger pass only pushes the activations out of the cache.
_IMAGES_A_PASS = 4


class OnnxModel(Predictor):
    """A file from `export_model`, with the `predict` and `assess` of the model that it came from.

    It runs on the CPU in fp32, and needs the extra `onnx`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require_extra("onnx", "onnxruntime")
        import onnxruntime

        # For one that was loaded before this package could set ORT_DISABLE_TELEMETRY.
        onnxruntime.disable_telemetry_events()
        self._path = path = Path(path).expanduser()
        limits.check_size(path, limits.ONNX_BYTES, "ONNX file")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors arrive as exceptions too.
        # A waiting thread would otherwise spin on a core that could be decoding the next batch.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            # From bytes, so that the file cannot name other files to be read as its weights.
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base.
            raise self._explain_fault(error) from error
        metadata = read_metadata(self._session.get_modelmeta().custom_metadata_map, path)
        self.classes: list[str] = metadata.classes
        """The name of each probability."""
        self.kinds: list[str] = metadata.kinds
        self.group_names: list[str] = metadata.groups
        self.needs_group: bool = bool(metadata.groups)
        self.framing: Framing = Framing(metadata.preprocessing.crop, metadata.preprocessing.whole_frame)
        self.operating_point: OperatingPoint | None = metadata.operating_point
        """The threshold that the model had when it was exported."""
        self.familiarity: Familiarity | None = metadata.familiarity
        self.licence: str = metadata.licence
        self._scaling = metadata.preprocessing

    def _outputs(self, squares: np.ndarray, codes: np.ndarray | None, precision: str) -> LogitsAndZ:
        if precision not in ("fp32", "auto"):
            raise FairDiscoError(f"An exported model runs in fp32, not {precision}. Leave out --precision.")
        mean, std = (255 * np.array(values, np.float32) for values in (self._scaling.mean, self._scaling.std))
        inputs: dict[str, Any] = {PIXELS: ((self.framing.centre(squares) - mean) / std).transpose(0, 3, 1, 2)}
        inputs |= {} if codes is None else {GROUPS: codes}
        try:
            passes = [
                self._session.run(
                    [LOGITS, REPRESENTATION, *([KINDS] if self.kinds else [])],
                    {name: values[start : start + _IMAGES_A_PASS].copy() for name, values in inputs.items()},
                )
                for start in range(0, len(squares), _IMAGES_A_PASS)
            ]
        except Exception as error:
            raise self._explain_fault(error) from error
        outputs = LogitsAndZ(*map(np.concatenate, zip(*passes, strict=True)))
        if outputs.logits.ndim != 2 or outputs.probabilities.shape != (len(squares), len(self.classes)):
            raise FairDiscoError(f"The logits of {self._path} do not fit its classes. Export it again.")
        return outputs

    def _explain_fault(self, error: Exception) -> Exception:
        if is_out_of_memory(error):
            return MemoryError(cause_of(error))
        return FairDiscoError(
            f"{self._path} is damaged, or is no ONNX model of ours ({cause_of(error)}). "
            "Copy it again, or make it with `fairdisco export`."
        )
