"""The saved form of a model, which stock timm and transformers also load. See docs/formats.md."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from huggingface_hub import snapshot_download
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as serialise

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, invalid, listing
from fairdisco_hub.files import write_file
from fairdisco_hub.models.backbones import describe_backbone
from fairdisco_hub.models.network import Network, preprocessing
from fairdisco_hub.models.surface import PREFIX
from fairdisco_hub.records.model import MODEL_FORMAT, Spec
from fairdisco_hub.records.result import Record, read_record, record_text
from fairdisco_hub.reports.cards.card import CARD, PLOT, ModelFacts, card_files

Model = TypeVar("Model", bound=Network)
Net = TypeVar("Net", bound=torch.nn.Module)

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
# In a subfolder, because some timm releases fail on a second safetensors file in the root.
HEADS = "fairdisco/heads.safetensors"
RECORD = "fairdisco/result.json"
HASHES = "fairdisco/training-hashes.txt"
ATTACHMENTS = (CARD, RECORD, HASHES, PLOT)

# No loader knows this architecture, so one that would drop the extra layers fails instead.
NO_STOCK_FORM = "load_with_fairdisco_hub"
# Through these, timm would read a file or the network on a config's say-so.
_LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache_dir")


def locate(source: str | Path, revision: str | None = None, **hub_options: Any) -> tuple[Path, str | None]:
    """The folder that holds a model, and its commit if it came from the Hub."""
    path = Path(source).expanduser()
    if path.is_dir():
        return (path / "model" if (path / "model" / CONFIG).is_file() else path), None
    if path.exists():
        raise FairDiscoError(f"{source} is a file. Give the folder that holds {CONFIG} and {WEIGHTS}.")
    missing = f"There is no folder {source}"
    if isinstance(source, Path) or len(path.parts) != 2 or source[0] in "./~" or path.parent.is_dir():
        # A sibling folder named like a Hub organisation is rare; a typing mistake is not.
        raise FairDiscoError(f"{missing}. Check the path; a Hub id looks like owner/name.")
    wanted = ["*.json", "model*.safetensors", HEADS, *ATTACHMENTS]
    try:
        folder = Path(snapshot_download(source, revision=revision, allow_patterns=wanted, **hub_options))
    except Exception as error:  # The client and its HTTP library raise many kinds.
        cause = cause_of(error)
        raise FairDiscoError(
            f"{missing}, and the Hub gave no model of that name ({cause}). Check the path or the id, "
            "the connection, and for a private model `hf auth login`."
        ) from error
    return folder, folder.name


def about(model: Network) -> ModelFacts:
    spec = model.spec
    return ModelFacts(
        backbone=spec.backbone,
        method=spec.method,
        classes=spec.label_names,
        stock_form=spec.stock_form,
        needs_group=spec.needs_group,
        pretrained_from=spec.pretrained_from,
        backbone_licence=spec.backbone_licence,
    )


def attach(model: Network, record: Record, training_hashes: bytes) -> None:
    """Tie a record, its card and the training hashes to the model's present weights."""
    model.record = record
    model.attachments = card_files(record, about(model))
    model.attachments |= {RECORD: record_text(record).encode(), HASHES: training_hashes}
    model.attached_digest = record.model.weights_digest


def tensor_bytes(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return serialise(plain, metadata or {"format": "pt"})


def _narrowest(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Half precision if it loses nothing, so that a half-precision model stays one when saved again."""
    floats = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    if all(torch.equal(tensor.half().to(tensor.dtype), tensor) for tensor in floats.values()):
        return tensors | {name: tensor.half() for name, tensor in floats.items()}
    return tensors


def save(model: Network, folder: Path) -> None:
    spec = model.spec
    config = {
        "architecture": describe_backbone(spec.backbone).architecture if spec.stock_form else NO_STOCK_FORM,
        "num_classes": model.num_classes,
        "num_features": model.num_features,
        "label_names": spec.label_names,
        **({"model_args": spec.model_args} if spec.model_args else {}),
        # Otherwise transformers computes in the stored precision. Releases before 4.56 read the second name.
        "dtype": "float32",
        "torch_dtype": "float32",
        "pretrained_cfg": preprocessing(model),
        "fairdisco": spec.model_dump(mode="json", exclude={"label_names"}),
    }
    # The prefix keeps the weights of a model with no stock form from fitting the bare backbone.
    weights = model.net.state_dict(prefix="" if spec.stock_form else PREFIX)
    # Figures describe the weights that earned them; changed weights get a card that claims none.
    unchanged = CARD in model.attachments and model.attached_digest == model.weights_digest()
    attachments = model.attachments if unchanged else card_files(None, about(model))
    write_file(folder / WEIGHTS, tensor_bytes(_narrowest(weights)))
    write_file(folder / HEADS, tensor_bytes(_narrowest(model.heads.state_dict())))
    for name in set(ATTACHMENTS) - set(attachments):
        (folder / name).unlink(missing_ok=True)
    for name, contents in attachments.items():
        write_file(folder / name, contents)
    write_file(folder / CONFIG, json.dumps(config, indent=1, ensure_ascii=False) + "\n")


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise FairDiscoError(f"{folder} has no {CONFIG}. Give a model's folder, such as RUN/model.")
    limits.check_size(path, limits.CONFIG_BYTES, "model config")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FairDiscoError(f"{path} is not valid JSON ({error}). Copy or download it again.") from error
    if not isinstance(config, dict):
        raise FairDiscoError(f"{path} is not a model's config. Copy or download it again.")
    return config


def _read_spec(folder: Path) -> Spec:
    config = read_config(folder)
    ours = config.get("fairdisco")
    if not isinstance(ours, dict):
        raise FairDiscoError(
            f"{folder} was not saved by fairdisco-hub: its {CONFIG} has no 'fairdisco' key. "
            "Load it with timm or transformers, or score it with `fairdisco benchmark`."
        )
    if ours.get("format") not in range(1, MODEL_FORMAT + 1):
        raise FairDiscoError(
            f"{folder} has model format {ours.get('format')!r}, and this version reads up to "
            f"{MODEL_FORMAT}. Upgrade fairdisco-hub."
        )
    try:
        spec = Spec.model_validate(ours | {"format": MODEL_FORMAT, "label_names": config.get("label_names")})
    except ValidationError as error:
        raise invalid(folder / CONFIG, error) from error
    return spec


def _read_tensors(path: Path, prefix: str) -> dict[str, torch.Tensor]:
    limits.check_size(path, limits.WEIGHTS_BYTES, "safetensors file")
    try:
        return {prefix + name: tensor for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        raise FairDiscoError(f"{path} is damaged ({error}). Copy or download it again.") from error


def check_parameters(build: Callable[[], torch.nn.Module]) -> None:
    """Refuse a network that would exhaust memory, by building it without any."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    if 4 * count > limits.WEIGHTS_BYTES:
        raise FairDiscoError(
            f"Its config asks for {count:,} parameters; the limit is {limits.WEIGHTS_BYTES // 4:,}. "
            "Choose a smaller model."
        )


def build_within_limits(build: Callable[..., Net], model_args: dict[str, Any]) -> Net:
    """Build a network with a config's arguments, unless they would read other files or exhaust memory."""
    if refused := [name for name in model_args if name.startswith(_LOADING_ARGUMENTS)]:
        raise FairDiscoError(f"Its config would load other files ({listing(refused)}). Remove that.")
    check_parameters(lambda: build(**model_args))
    return build(**model_args)


def load(kind: type[Model], folder: Path) -> Model:
    spec = _read_spec(folder)
    tensors = _read_tensors(folder / WEIGHTS, PREFIX if spec.stock_form else "")
    tensors |= _read_tensors(folder / HEADS, "heads.")
    layout = {"backbone", "label_names", "group_names", "image_size", "method", "heads", "neck_width"}
    build = partial(kind, num_classes=len(spec.label_names), **spec.model_dump(include=layout))
    try:
        model = build_within_limits(build, spec.model_args)
        model.load_state_dict(tensors, strict=True)
    except (RuntimeError, TypeError, AssertionError) as error:
        cause = cause_of(error)
        raise FairDiscoError(
            f"The weights in {folder} do not fit its {CONFIG} ({cause}). Copy all its files again."
        ) from error
    model.spec = spec
    model.attached_digest = model.weights_digest()
    record = read_record(folder / RECORD) if (folder / RECORD).is_file() else None
    if record is None or record.model.weights_digest == model.attached_digest:
        model.record = record
        for name in ATTACHMENTS:
            if (folder / name).is_file():
                limits.check_size(folder / name, limits.RECORD_BYTES, "card, plot or list of hashes")
                model.attachments[name] = (folder / name).read_bytes()
    return model.eval()
