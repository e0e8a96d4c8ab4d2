"""A backbone's config and weights, from a folder or the Hub. Only JSON, text and safetensors are read."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor

from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.models.backbones.transformers_weights import (
    is_backbone_tensor,
    translate_config,
    translate_tensors,
)
from fairdisco_hub.models.guards import (
    CONFIG,
    PREPROCESSOR,
    PROCESSOR,
    SHARDS,
    WEIGHTS,
    find_weight_files,
    read_config,
    read_tensors,
)
from fairdisco_hub.models.hub_errors import check_rate_limit, download
from fairdisco_hub.records.model import BackbonePart
from fairdisco_hub.reports.card import CARD_FILE

log = logging.getLogger(__name__)

_SIZES = {"google/siglip2-base-patch16-224": " Its file is 1.5 GB with a text tower, which is never loaded."}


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
        return self._fetch([CONFIG, PREPROCESSOR, PROCESSOR, CARD_FILE], cache_dir)

    def tensors(self, cache_dir: str | Path | None = None) -> dict[str, Tensor]:
        """Read the weights under timm's names, floats in fp32."""
        paths = find_weight_files(self._fetch([WEIGHTS, SHARDS], cache_dir), f"The backbone {self.location}")
        return read_backbone_tensors(paths, from_timm=self.from_timm)

    def _fetch(self, patterns: list[str], cache_dir: str | Path | None) -> Path:
        if isinstance(self.location, Path):
            if not self.location.is_dir():
                raise FairDiscoError(f"There is no folder {self.location} to take a backbone from. Check it.")
            return self.location
        failure = f"The backbone {self.location} could not be downloaded"
        return download(self.location, patterns, failure, revision=self.revision, cache_dir=cache_dir)


def read_backbone_tensors(paths: list[Path], *, from_timm: bool) -> dict[str, Tensor]:
    """Read only the image tower, under timm's names and with floats in fp32."""
    tensors = read_tensors(*paths, wanted=None if from_timm else is_backbone_tensor)
    tensors = {name: item.float() if item.is_floating_point() else item for name, item in tensors.items()}
    return tensors if from_timm else translate_tensors(tensors)


def fetch_parts(parts: list[BackbonePart], **hub_options: Any) -> Iterator[dict[str, Tensor]]:
    """Yield each backbone's published weights. At a pinned revision, a cached file needs no connection."""
    for part in parts:
        repo, cache_dir = str(part.hub_id), hub_options.get("cache_dir")
        if not try_to_load_from_cache(repo, WEIGHTS, cache_dir, part.revision):
            log.warning("Fetching the backbone %s, once.%s", repo, _SIZES.get(repo, ""))
        try:
            config, weights = (
                Path(hf_hub_download(repo, name, revision=part.revision, **hub_options))
                for name in (CONFIG, WEIGHTS)
            )
        except Exception as error:  # The client and its HTTP library raise many kinds.
            check_rate_limit(error)
            commands = (
                f"hf download {one.hub_id} {CONFIG} {WEIGHTS} --revision {one.revision}" for one in parts
            )
            raise FairDiscoError(
                f"The backbone {repo} is not in the Hugging Face cache, and could not be fetched "
                f"({cause_of(error)}). With a connection, load the model once or run these commands. For a "
                "machine without one, then copy the cache, which HF_HOME names.\n" + "\n".join(commands)
            ) from error
        yield read_backbone_tensors([weights], from_timm="architecture" in read_config(config.parent))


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
        mean, std, licence = cfg.get("mean"), cfg.get("std"), cfg.get("license")
        return Architecture(config["architecture"], arguments, mean, std, licence, from_timm=True)
    if "model_type" not in config:
        raise FairDiscoError(f"Its {CONFIG} is neither timm's nor transformers'. Check the folder or the id.")
    architecture, arguments = translate_config(config)
    processor: dict[str, Any] = {}
    if (folder / PREPROCESSOR).is_file():
        processor = read_config(folder, PREPROCESSOR)
    elif (folder / PROCESSOR).is_file():
        processor = read_config(folder, PROCESSOR).get("image_processor", {})
    if processor.get("do_normalize") is False:
        return Architecture(architecture, arguments, 0.0, 1.0)
    return Architecture(architecture, arguments, processor.get("image_mean"), processor.get("image_std"))
