"""Any model that can be scored, behind one interface: a folder, a Hub id, an ONNX file or a function."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import HfApi
from huggingface_hub.utils import filter_repo_objects
from PIL import Image

from fairdisco_hub import limits
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.data.overlap import find_trained_on
from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.models import storage
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.backbones.cards import find_related_datasets, read_backbone_card
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.guards import CONFIG, find_weight_files, read_config
from fairdisco_hub.models.hub_errors import check_rate_limit
from fairdisco_hub.models.network import count_inference_parameters, digest_tensors
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.exported import read_metadata
from fairdisco_hub.records.model import Lineage
from fairdisco_hub.records.operating_point import OperatingPoint, read_operating_point
from fairdisco_hub.records.result import ModelInfo, Origin, Overlap, Record
from fairdisco_hub.records.settings import SPLITS
from fairdisco_hub.records.submissions import SUFFIXES, read_submission
from fairdisco_hub.reports.card import HUB_TAG
from fairdisco_hub.scoring.foreign.function import Function, FunctionClassifier
from fairdisco_hub.scoring.foreign.onnx_file import (
    OnnxClassifier,
    count_parameters,
    join_weights,
    read_graph,
)
from fairdisco_hub.scoring.foreign.onnx_inputs import OnnxOptions
from fairdisco_hub.scoring.foreign.stock import StockClassifier, load_timm, load_transformers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    classifier: FairDisCo | StockClassifier | OnnxModel | OnnxClassifier | FunctionClassifier
    info: ModelInfo
    config_digest: str
    """Of what decides the outputs beside the weights: the config and the preprocessing."""
    label_map: dict[str, str]
    """From its labels to the classes that they count as, by its entry and its user."""
    record: Record | None = None
    hashes: bytes | None = None
    folder: Path = Path()
    """Where its other files lie. An ONNX file and a function have none."""
    lineage: Lineage = field(default_factory=Lineage)
    pretraining_data: list[str] = field(default_factory=list)
    """The datasets that its backbone's card names, or its own card or metadata if it lists no images."""

    @property
    def net(self) -> torch.nn.Module | None:
        """None for what chooses its own device and precision."""
        if isinstance(self.classifier, StockClassifier):
            return self.classifier.net
        return self.classifier if isinstance(self.classifier, FairDisCo) else None

    def read_point(self) -> OperatingPoint | None:
        if isinstance(self.classifier, OnnxModel):
            return self.classifier.operating_point
        return None if self.net is None else read_operating_point(self.folder, self.info.weights_digest)

    @property
    def frozen(self) -> bool:
        """Whether only its head was trained, so that other models may share its backbone."""
        is_merged = isinstance(self.classifier, FairDisCo) and self.classifier.spec.members > 1
        return is_merged or (self.record is not None and self.record.settings.get("trainable_blocks") == 0)

    @property
    def sigmoid(self) -> bool:
        """Whether each label has a probability of its own, so that they need not sum to 1."""
        return isinstance(self.classifier, StockClassifier | OnnxClassifier) and self.classifier.sigmoid


class CheckpointError(FairDiscoError):
    """A fault of one checkpoint, which must not stop the others. A fault of the data does stop them."""


@contextmanager
def blaming_the_checkpoint() -> Iterator[None]:
    try:
        yield
    except FairDiscoError as error:
        raise CheckpointError(str(error)) from error
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise CheckpointError("It ran out of memory. Lower --batch-size, or change --device.") from error
    except OSError as error:  # Such as a full disk under the cache, which is no damage of the checkpoint's.
        raise CheckpointError(cause_of(error)) from error
    except Exception as error:  # A stranger's config can make its library raise anything.
        cause = cause_of(error)
        raise CheckpointError(
            f"It is damaged or unsupported ({type(error).__name__}: {cause}). Copy or download it again."
        ) from error


def _parse_address(given: str | Path) -> tuple[str | Path, str | None]:
    """Give a folder, or a Hub id and its revision."""
    path = Path(given).expanduser()
    if isinstance(given, Path) or path.exists():
        return path, None
    location, _, revision = given.partition("@")
    return location, revision or None


@blaming_the_checkpoint()
def load_checkpoint(given: str | Path, label_map: Mapping[str, str] | None = None) -> Checkpoint:
    """Load a folder, an entry's file, or a Hub id with an optional `@revision`."""
    path = Path(given).expanduser()
    entry = read_submission(path) if path.suffix in SUFFIXES and not path.is_dir() else None
    location, revision = (entry.hub_id, entry.revision) if entry else _parse_address(given)
    _check_size_on_hub(location, revision)
    folder, commit = storage.locate(location, revision)
    if revision and not commit:
        raise FairDiscoError(f"A local folder hides the Hub id {location}. Run from elsewhere.")
    config = read_config(folder)
    if not storage.lacks_backbones(folder):
        _check_size(sum(path.stat().st_size for path in find_weight_files(folder)))

    classifier: FairDisCo | StockClassifier
    net: torch.nn.Module
    record = hashes = None
    if "fairdisco" in config:
        classifier = net = ours = storage.load(FairDisCo, folder)
        record, hashes = ours.record, ours.attachments.training_hashes
        described = ours.spec.model_dump(
            include={"method", "backbone", "pretrained_from", "backbone_licence"}
        )
        # A record's lineage ends before its own training, which the record itself describes.
        described |= {"needs_group": ours.needs_group, "lineage": (record.model if record else ours).lineage}
        described["method_description"] = record.model.method_description if record else None
        lineage, named_data = ours.spec.lineage, ours.spec.pretraining_data
    elif "architecture" in config or "model_type" in config:
        library, load = (
            ("timm", load_timm) if "architecture" in config else ("transformers", load_transformers)
        )
        classifier = load(folder, config)
        net, described = classifier.net, {"library": library, "backbone": classifier.architecture}
        lineage, named_data = Lineage(), read_backbone_card(folder).datasets
    else:
        raise FairDiscoError(f"Its {CONFIG} is neither timm's nor transformers'. Check the folder.")
    classifier.framing(Image.new("RGB", (40, 30)))  # A fault here is the checkpoint's, not the data's.

    info = ModelInfo(
        **described,
        parameters=count_inference_parameters(net),
        weights_digest=digest_tensors(net.state_dict()),
        hub_id=str(location) if commit else None,
        revision=commit,
    )
    name = (entry and entry.name) or info.hub_id or _name_by_folder(folder)
    digest = _digest_settings([config, classifier.framing.key])
    label_map = {**(entry.label_map if entry else {}), **(label_map or {})}
    return Checkpoint(name, classifier, info, digest, label_map, record, hashes, folder, lineage, named_data)


def is_onnx(given: object) -> bool:
    return (
        isinstance(given, str | Path) and Path(given).suffix.lower() == ".onnx" and not Path(given).is_dir()
    )


@blaming_the_checkpoint()
def load_onnx(
    given: str | Path, label_map: Mapping[str, str] | None, options: OnnxOptions, device: str | None
) -> Checkpoint:
    """Load a file from `export`, which describes itself, or anyone else's."""
    path = Path(given).expanduser()
    model = read_graph(path)
    properties, contents = {one.key: one.value for one in model.metadata_props}, join_weights(model, path)
    classifier: OnnxModel | OnnxClassifier
    if "fairdisco_format" in properties:
        if options.given:
            log.warning("%s describes itself, so %s is not used for it.", path.name, listing(options.given))
        classifier, metadata = OnnxModel(path, device=device), read_metadata(properties, path)
        needs_group, settings = classifier.needs_group, []
        lineage = metadata.describe_lineage(path.stem)
    else:
        classifier = OnnxClassifier(path, model, contents, options)
        needs_group, settings, lineage = False, classifier.describe(), Lineage()
    info = ModelInfo(
        library="onnx",
        backbone="an ONNX file",
        parameters=count_parameters(model),
        weights_digest=hashlib.sha256(contents).hexdigest(),
        needs_group=needs_group,
        lineage=lineage,
    )
    trained_on = [data.name for data in lineage.data]
    name = _name_by_folder(path.parent) if path.stem == "model" else path.stem
    digest = _digest_settings(settings)
    return Checkpoint(name, classifier, info, digest, dict(label_map or {}), pretraining_data=trained_on)


def name_function(function: Function) -> str:
    function = function.func if isinstance(function, partial) else function
    return getattr(function, "__name__", type(function).__name__)


def wrap_function(function: Function, label_map: Mapping[str, str] | None, name: str | None) -> Checkpoint:
    own = name_function(function)
    digest = _digest_settings([name, own])
    info = ModelInfo(library="function", backbone="a function", parameters=None, weights_digest=digest)
    return Checkpoint(own, FunctionClassifier(function), info, _digest_settings([]), dict(label_map or {}))


def _digest_settings(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def _name_by_folder(folder: Path) -> str:
    folder = folder.resolve()
    return folder.parent.name if folder.name in ("model", "onnx") else folder.name


def _check_size_on_hub(location: str | Path, revision: str | None) -> None:
    """Refuse an oversized checkpoint before it is downloaded."""
    if isinstance(location, Path) or Path(location).parent.is_dir():
        return
    try:
        files = HfApi().model_info(location, revision=revision, files_metadata=True).siblings
    except Exception as error:  # Fetching it explains any failure, or finds it in the cache.
        try:
            check_rate_limit(error)
        except FairDiscoError as limited:
            log.warning("%s", limited)
        return
    wanted = filter_repo_objects(files or [], allow_patterns=storage.FETCHED, key=lambda file: file.rfilename)
    _check_size(sum(file.size or 0 for file in wanted))


def _check_size(size: int) -> None:
    if size > limits.WEIGHTS_BYTES:
        raise FairDiscoError(
            f"It is {size / limits.GIBIBYTE:,.1f} GiB; the limit is "
            f"{limits.WEIGHTS_BYTES / limits.GIBIBYTE:,.0f} GiB. Choose a smaller model."
        )


def list_tagged_models() -> list[str]:
    """List the ids of the Hub's models that carry our tag."""
    try:
        found = [model.id for model in HfApi().list_models(filter=HUB_TAG, limit=limits.HUB_MODELS + 1)]
    except Exception as error:  # The client and its HTTP library raise many kinds.
        check_rate_limit(error)
        raise FairDiscoError(f"The Hub could not be searched ({error}). Check the connection.") from error
    if len(found) > limits.HUB_MODELS:
        raise FairDiscoError(
            f"More than {limits.HUB_MODELS:,} models carry the tag {HUB_TAG!r}. Name the ones to score."
        )
    return sorted(found)


def list_training_data(checkpoint: Checkpoint) -> list[str]:
    """List the names of the datasets that these weights and their ancestors were trained on."""
    own = [data.name for data in list_own_data(checkpoint)]
    return list(dict.fromkeys([*(data.name for data in checkpoint.lineage.data), *own]))


def list_own_data(checkpoint: Checkpoint) -> list[DataInfo]:
    """List what the model's own record says of each of its datasets."""
    record = checkpoint.record
    return [] if record is None else [part.data for part in record.datasets] or [record.data]


def describe_origin(checkpoint: Checkpoint, prepared: Prepared, overlap: Overlap | None) -> Origin | None:
    if checkpoint.record is None:
        return None
    datasets, own = list_training_data(checkpoint), list_own_data(checkpoint)[0]
    return Origin(
        name=checkpoint.record.name,
        datasets=datasets,
        protocol=own.protocol,
        fold=own.fold,
        external=_is_external(checkpoint, prepared, overlap),
    )


def _is_external(checkpoint: Checkpoint, prepared: Prepared, overlap: Overlap | None) -> bool:
    """Two clinics' tables may have one name, so private data is known by its pictures where it can be."""
    hashes, data = checkpoint.hashes, prepared.info
    if overlap and (overlap.images or overlap.left_out):
        return False
    if hashes and any(find_trained_on(hashes, prepared, split).any() for split in SPLITS if split != "test"):
        return False
    by_pictures = bool(hashes) and checkpoint.lineage.fully_hashed and not data.public
    return by_pictures or data.name not in list_training_data(checkpoint)


def describe_exposure(checkpoint: Checkpoint, data: DataInfo) -> list[str]:
    """Say why the model may have seen more of the data than its hashes show."""
    notes = []
    if named := find_related_datasets(checkpoint.pretraining_data, data.name):
        sources = {"fairdisco": "Its backbone's card", "onnx": "Its metadata"}
        stage = "training" if checkpoint.info.library == "onnx" else "pretraining"
        notes.append(
            f"{sources.get(checkpoint.info.library, 'Its card')} says that it was trained on "
            f"{listing(named)}, so its {stage} may have included "
            f"{data.name}, and the figures may be optimistic."
        )
    if checkpoint.hashes and checkpoint.lineage.stages and not checkpoint.lineage.fully_hashed:
        notes.append(
            "An ancestor's training images are not listed, so the overlap may be larger than counted."
        )
    return notes
