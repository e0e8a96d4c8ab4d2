"""A backbone's config and weights, from a folder or the Hub. Only JSON, text and safetensors are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.models.backbones.transformers_weights import (
    is_backbone_tensor,
    translate_config,
    translate_tensors,
)
from fairdisco_hub.models.guards import CONFIG, WEIGHTS, read_config
from fairdisco_hub.models.hub_errors import check_rate_limit
from fairdisco_hub.reports.card import CARD

_PREPROCESSOR = "preprocessor_config.json"
_PROCESSOR = "processor_config.json"
_SHARDS = "model-*-of-*.safetensors"


@dataclass(frozen=True)
class Architecture:
    """What a config says, in timm's terms. None is not stated."""

    architecture: str
    model_args: dict[str, Any]
    mean: Any
    std: Any
    licence: object = None
    from_timm: bool = False


@dataclass(frozen=True)
class BackboneFiles:
    location: Path | str
    """A folder, or a Hub id."""
    revision: str | None = None
    from_timm: bool = False
    """Otherwise the tensors have transformers' names."""

    def description(self, cache_dir: str | Path | None = None) -> Path:
        """Return a folder that holds the config and the card."""
        return self._fetch([CONFIG, _PREPROCESSOR, _PROCESSOR, CARD], cache_dir)

    def tensors(self, cache_dir: str | Path | None = None) -> dict[str, Tensor]:
        """Read the weights under timm's names, floats in fp32."""
        folder = self._fetch([WEIGHTS, _SHARDS], cache_dir)
        paths = sorted(folder.glob(WEIGHTS)) or sorted(folder.glob(_SHARDS))
        if not paths:
            raise FairDiscoError(
                f"The backbone {self.location} has no {WEIGHTS}. Pickled weights (.bin, .pt, .pth) can run "
                "code, so they are never read. Save it as safetensors."
            )
        tensors: dict[str, Tensor] = {}
        for path in paths:
            limits.check_size(path, limits.WEIGHTS_BYTES, "safetensors file")
            try:
                with safe_open(path, "pt") as file:
                    names = file.keys() if self.from_timm else filter(is_backbone_tensor, file.keys())
                    tensors |= {name: file.get_tensor(name) for name in names}
            except SafetensorError as error:
                raise FairDiscoError(f"{path} is damaged ({error}). Copy or download it again.") from error
        tensors = {name: item.float() if item.is_floating_point() else item for name, item in tensors.items()}
        return tensors if self.from_timm else translate_tensors(tensors)

    def _fetch(self, patterns: list[str], cache_dir: str | Path | None) -> Path:
        if isinstance(self.location, Path):
            if not self.location.is_dir():
                raise FairDiscoError(f"There is no folder {self.location} to take a backbone from. Check it.")
            return self.location
        try:
            return Path(
                snapshot_download(
                    self.location, revision=self.revision, allow_patterns=patterns, cache_dir=cache_dir
                )
            )
        except Exception as error:  # The client and its HTTP library raise many kinds.
            check_rate_limit(error)
            raise FairDiscoError(
                f"The backbone {self.location} could not be downloaded ({cause_of(error)}). Check the id, "
                "the connection, and for a private or gated model `hf auth login`."
            ) from error


def read_architecture(folder: Path) -> Architecture:
    if not (folder / CONFIG).is_file():
        raise FairDiscoError(f"It has no {CONFIG}. Give what timm or transformers saved.")
    config = read_config(folder)
    if "fairdisco" in config:
        raise FairDiscoError(
            "It was saved by fairdisco-hub. Start from it with --init-from, which keeps its lineage."
        )
    if "architecture" in config:
        cfg = config.get("pretrained_cfg", config)  # timm's first configs were flat.
        arguments = dict(config.get("model_args") or {})
        for ours in ("num_classes", "img_size"):
            arguments.pop(ours, None)
        return Architecture(
            config["architecture"],
            arguments,
            cfg.get("mean"),
            cfg.get("std"),
            cfg.get("license"),
            from_timm=True,
        )
    if "model_type" not in config:
        raise FairDiscoError(f"Its {CONFIG} is neither timm's nor transformers'. Check the folder or the id.")
    architecture, arguments = translate_config(config)
    processor: dict[str, Any] = {}
    if (folder / _PREPROCESSOR).is_file():
        processor = read_config(folder, _PREPROCESSOR)
    elif (folder / _PROCESSOR).is_file():
        processor = read_config(folder, _PROCESSOR).get("image_processor", {})
    if processor.get("do_normalize") is False:
        return Architecture(architecture, arguments, 0.0, 1.0)
    return Architecture(architecture, arguments, processor.get("image_mean"), processor.get("image_std"))
