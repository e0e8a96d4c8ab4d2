"""Any supported checkpoint, from a folder or the Hub, behind one interface."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from huggingface_hub import HfApi
from PIL import Image

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models import storage
from fairdisco_hub.models.network import FairDisCo, inference_parameters, tensors_digest
from fairdisco_hub.records.result import ModelInfo, Record
from fairdisco_hub.records.submissions import SUFFIXES, read_submission
from fairdisco_hub.scoring.stock import StockClassifier, load_timm, load_transformers, weight_files


@dataclass(frozen=True)
class Source:
    location: str | Path
    revision: str | None = None
    name: str | None = None
    label_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    classifier: FairDisCo | StockClassifier
    net: torch.nn.Module
    info: ModelInfo
    config_digest: str
    """Of what decides the outputs beside the weights: the config and the preprocessing."""
    record: Record | None
    hashes: bytes | None


def parse_source(given: str | Path) -> Source:
    """A folder, an entry's file, or a Hub id with an optional `@revision`."""
    path = Path(given).expanduser()
    if path.suffix in SUFFIXES and not path.is_dir():
        entry = read_submission(path)
        return Source(entry.hub_id, entry.revision, entry.name, entry.label_map)
    if isinstance(given, Path) or path.exists():
        return Source(path)
    location, _, revision = given.partition("@")
    return Source(location, revision or None)


def load_checkpoint(source: Source) -> Checkpoint:
    _check_size_on_hub(source)
    folder, commit = storage.locate(source.location, source.revision)
    if source.revision and not commit:
        raise FairDiscoError(f"A local folder hides the Hub id {source.location}. Run from elsewhere.")
    config = storage.read_config(folder)
    if not weight_files(folder):
        raise FairDiscoError(
            f"It has no {storage.WEIGHTS}. Pickled weights (.bin, .pt, .pth) can run code, so they are "
            "never read. Save the model as safetensors."
        )
    _check_size(sum(path.stat().st_size for path in weight_files(folder)))

    classifier: FairDisCo | StockClassifier
    net: torch.nn.Module
    record = hashes = None
    if "fairdisco" in config:
        classifier = net = ours = storage.load(FairDisCo, folder)
        record, hashes = ours.record, ours.attachments.get(storage.HASHES)
        described = ours.spec.model_dump(
            include={"method", "backbone", "pretrained_from", "backbone_licence"}
        )
        described["needs_group"] = ours.needs_group
    elif "architecture" in config or "model_type" in config:
        library, load = (
            ("timm", load_timm) if "architecture" in config else ("transformers", load_transformers)
        )
        classifier = load(folder, config)
        net, described = classifier.net, {"library": library, "backbone": classifier.architecture}
    else:
        raise FairDiscoError(f"Its {storage.CONFIG} is neither timm's nor transformers'. Check the folder.")
    classifier.framing(Image.new("RGB", (40, 30)))  # A fault here is the checkpoint's, not the data's.

    info = ModelInfo(
        **described,
        parameters=inference_parameters(net),
        weights_digest=tensors_digest(net.state_dict()),
        hub_id=str(source.location) if commit else None,
        revision=commit,
    )
    settings = json.dumps([config, classifier.framing.key], sort_keys=True)
    name = source.name or info.hub_id or _folder_name(folder)
    return Checkpoint(
        name, classifier, net, info, hashlib.sha256(settings.encode()).hexdigest(), record, hashes
    )


def _folder_name(folder: Path) -> str:
    folder = folder.resolve()
    return folder.parent.name if folder.name == "model" else folder.name


def _check_size_on_hub(source: Source) -> None:
    """Refuse an oversized checkpoint before it is downloaded."""
    if isinstance(source.location, Path) or Path(source.location).parent.is_dir():
        return
    size = 0
    with suppress(Exception):  # Fetching it explains any failure, or finds it in the cache.
        files = HfApi().model_info(source.location, revision=source.revision, files_metadata=True).siblings
        size = sum(
            file.size or 0 for file in files or [] if file.rfilename.endswith((".safetensors", ".json"))
        )
    _check_size(size)


def _check_size(size: int) -> None:
    if size > limits.WEIGHTS_BYTES:
        raise FairDiscoError(
            f"It is {size / limits.GIBIBYTE:,.1f} GiB; the limit is "
            f"{limits.WEIGHTS_BYTES / limits.GIBIBYTE:,.0f} GiB. Choose a smaller model."
        )
