"""An exported model in ONNX Runtime. It imports no torch, which is most of the time to a first answer."""

import logging
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from fairdisco_hub import limits
from fairdisco_hub.background import count_cores, in_batches
from fairdisco_hub.errors import FairDiscoError, cause_of, is_out_of_memory, require_extra
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models.answering.predictor import LogitsAndZ, Predictor
from fairdisco_hub.records.exported import GROUPS, KINDS, LOGITS, PIXELS, REPRESENTATION, read_metadata
from fairdisco_hub.records.model import Familiarity
from fairdisco_hub.records.operating_point import OperatingPoint

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_PROVIDERS = (_CUDA, "MIGraphXExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
# On a CPU, two passes side by side keep the cores busier than one that shares out each small step.
_PASSES_AT_ONCE = 2
Provider = tuple[str, dict[str, str]]


class OnnxModel(Predictor):
    """A file from `export_model`, with the `predict` and `assess` of the model that it came from.

    It runs in the precision that it was exported in, and needs the extra `onnx`.

    Args:
        path: The file.
        device: `cpu`, `cuda` or `cuda:1`. By default, a GPU where ONNX Runtime has a provider for one, unless
            the file is in int8, whose operations are a CPU's.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        require_extra("onnx", "onnxruntime")
        import onnxruntime

        # For one that was loaded before this package could set ORT_DISABLE_TELEMETRY.
        onnxruntime.disable_telemetry_events()
        self._path = path = Path(path).expanduser()
        limits.check_size(path, limits.ONNX_BYTES, "ONNX file")
        device = "auto" if device is None else str(device).strip().lower()
        gpu = _choose_gpu(device, onnxruntime.get_available_providers())
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors arrive as exceptions too.
        # Each pass brings its own thread, and they share the rest.
        options.intra_op_num_threads = max(1, count_cores() - _PASSES_AT_ONCE + 1)
        # A waiting thread would otherwise spin on a core that could be decoding the next batch.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            # From bytes, so that the file cannot name other files to be read as its weights.
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, [_CPU])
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
        self.precision: str = metadata.precision
        """fp32, fp16 or int8."""
        self._scaling = metadata.preprocessing
        if gpu and not (device == "auto" and self.precision == "int8"):
            self._move_to(gpu, required=device != "auto")
        self.provider: str = self._session.get_providers()[0]
        """ONNX Runtime's name for where it runs."""

    def _move_to(self, gpu: Provider, *, required: bool) -> None:
        import onnxruntime

        with redirect_stdout(sys.stderr):  # It prints what it fails to load.
            if gpu[0] == _CUDA:
                onnxruntime.preload_dlls()  # Those that pip installs, which only torch would otherwise find.
            try:
                self._session.set_providers([gpu, _CPU])
            except Exception as error:
                cause = f" ({cause_of(error)})"
                self._session.set_providers([_CPU])
            else:
                cause = ""
        if gpu[0] not in self._session.get_providers():
            fault = f"ONNX Runtime cannot start its {gpu[0]}{cause}. Check the GPU's driver and libraries"
            if required:
                raise FairDiscoError(f"{fault}, or give --device cpu.")
            log.warning("%s. The CPU is used.", fault)

    def _outputs(self, squares: np.ndarray, codes: np.ndarray | None, precision: str) -> LogitsAndZ:
        if precision not in ("fp32", "auto", self.precision):
            raise FairDiscoError(
                f"This file runs in {self.precision}, as it was exported, and not in {precision}. "
                "Leave out --precision."
            )
        # In int8 a pass shares its scales, so a picture's answer would depend on the others in it.
        size = 1 if self.provider == _CPU or self.precision == "int8" else len(squares)
        run = partial(self._run_pass, squares, codes)
        with ThreadPoolExecutor(_PASSES_AT_ONCE if self.provider == _CPU else 1) as pool:
            passes = list(pool.map(run, in_batches(np.arange(len(squares)), size)))
        return LogitsAndZ(
            *(np.concatenate(parts) for parts in zip(*passes, strict=True) if parts[0] is not None)
        )

    def _run_pass(self, squares: np.ndarray, codes: np.ndarray | None, rows: np.ndarray) -> LogitsAndZ:
        names = [LOGITS, REPRESENTATION, *([KINDS] if self.kinds else [])]
        try:
            outputs = LogitsAndZ(*self._session.run(names, self._make_inputs(squares, codes, rows)))
        except Exception as error:
            raise self._explain_fault(error) from error
        if outputs.logits.ndim != 2 or outputs.probabilities.shape != (len(rows), len(self.classes)):
            raise FairDiscoError(f"The logits of {self._path} do not fit its classes. Export it again.")
        return outputs

    def _make_inputs(
        self, squares: np.ndarray, codes: np.ndarray | None, rows: np.ndarray
    ) -> dict[str, np.ndarray]:
        mean, std = (255 * np.array(values, np.float32) for values in (self._scaling.mean, self._scaling.std))
        pixels = ((self.framing.centre(squares[rows]) - mean) / std).transpose(0, 3, 1, 2)
        return {PIXELS: np.ascontiguousarray(pixels)} | ({} if codes is None else {GROUPS: codes[rows]})

    def _explain_fault(self, error: Exception) -> Exception:
        if is_out_of_memory(error):
            return MemoryError(cause_of(error))
        return FairDiscoError(
            f"{self._path} is damaged, or is no ONNX model of ours ({cause_of(error)}). "
            "Copy it again, or make it with `fairdisco export`."
        )


def _choose_gpu(device: str, installed: list[str]) -> Provider | None:
    if device == "cpu":
        return None
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", device)):
        raise FairDiscoError(f"An exported file cannot run on {device!r}. Give --device cpu, cuda or cuda:1.")
    if name := next((name for name in _GPU_PROVIDERS if name in installed), None):
        # CUDA's default of TF32 would round the products of an fp32 file to 10 bits.
        return name, {"device_id": match[1] or "0"} | ({"use_tf32": "0"} if name == _CUDA else {})
    if device != "auto":
        raise FairDiscoError(
            "This ONNX Runtime has no provider for a GPU. Install onnxruntime-gpu in place of onnxruntime, "
            "or give --device cpu."
        )
    return None
