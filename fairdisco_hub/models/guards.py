"""Reading someone's config and weights, and building what they ask for, within the limits."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing

Net = TypeVar("Net", bound=torch.nn.Module)

CONFIG = "config.json"
PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"
WEIGHTS = "model.safetensors"
SHARDS = "model-*-of-*.safetensors"
# Through these, timm would read a file or the network on a config's say-so.
_LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache_dir")


def read_config(folder: Path, name: str = CONFIG) -> dict[str, Any]:
    path = folder / name
    if not path.is_file():
        raise FairDiscoError(f"{folder} has no {name}. Give a model's folder, such as RUN/model.")
    limits.check_size(path, limits.CONFIG_BYTES, "model config")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FairDiscoError(f"{path} is not valid JSON ({error}). Copy or download it again.") from error
    if not isinstance(config, dict):
        raise FairDiscoError(f"{path} is not a model's config. Copy or download it again.")
    return config


def find_weight_files(folder: Path, whose: str = "It") -> list[Path]:
    """Find the one file, or else its shards."""
    if not (paths := sorted(folder.glob(WEIGHTS)) or sorted(folder.glob(SHARDS))):
        raise FairDiscoError(
            f"{whose} has no {WEIGHTS}. Pickled weights (.bin, .pt, .pth) can run code, so they are never "
            "read. Save the model as safetensors."
        )
    return paths


def read_tensors(*paths: Path, wanted: Callable[[str], bool] | None = None) -> dict[str, torch.Tensor]:
    tensors: dict[str, torch.Tensor] = {}
    for path in paths:
        limits.check_size(path, limits.WEIGHTS_BYTES, "safetensors file")
        try:
            with safe_open(path, "pt") as file:
                tensors |= {name: file.get_tensor(name) for name in filter(wanted, file.keys())}
        except SafetensorError as error:
            raise FairDiscoError(f"{path} is damaged ({error}). Copy or download it again.") from error
    return tensors


def read_timm_tensors(folder: Path) -> dict[str, torch.Tensor]:
    """Read a timm network's weights, also as transformers saves them: in shards, or under its wrapper."""
    tensors = read_tensors(*find_weight_files(folder))
    return {name.removeprefix("timm_model."): tensor for name, tensor in tensors.items()}


def check_parameters(build: Callable[[], torch.nn.Module]) -> None:
    """Refuse a network that would exhaust memory, by building it without any."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    if 4 * count > limits.WEIGHTS_BYTES:
        raise FairDiscoError(
            f"Its config asks for {count:,} parameters; the limit is {limits.WEIGHTS_BYTES // 4:,}. "
            "Choose a smaller model."
        )


def check_arguments(build: Callable[..., torch.nn.Module], model_args: dict[str, Any]) -> None:
    """Refuse a config's arguments if they would read other files or exhaust memory."""
    if refused := [name for name in model_args if name.startswith(_LOADING_ARGUMENTS)]:
        raise FairDiscoError(f"Its config would load other files ({listing(refused)}). Remove that.")
    check_parameters(lambda: build(**model_args))


def build_within_limits(build: Callable[..., Net], model_args: dict[str, Any]) -> Net:
    check_arguments(build, model_args)
    return build(**model_args)
