"""The saved form of a model, which stock timm and transformers also load. See docs/formats.md."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import save as serialise

from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.files import check_output, is_ours, may_write, read_if_present, write_file
from fairdisco_hub.models import named
from fairdisco_hub.models.backbones.building import describe_stored_backbone, find_stored_origin
from fairdisco_hub.models.backbones.cards import read_backbone_card
from fairdisco_hub.models.backbones.files import fetch_parts
from fairdisco_hub.models.backbones.timm_wrapper import PREFIX
from fairdisco_hub.models.card_edits import (
    add_edits,
    drop_inferred_seal,
    is_card,
    read_card,
    read_edits,
    seal_card,
)
from fairdisco_hub.models.guards import (
    CONFIG,
    PREPROCESSOR,
    PROCESSOR,
    SHARDS,
    WEIGHTS,
    build_within_limits,
    read_config,
    read_tensors,
    read_timm_tensors,
)
from fairdisco_hub.models.hub_errors import download
from fairdisco_hub.models.lineage import (
    Attachments,
    complete_lineage,
    describe_stage,
    extend_lineage,
    keep_if_current,
    unite_hashes,
)
from fairdisco_hub.models.network import Network, describe_preprocessing
from fairdisco_hub.records.later_tests import LATER_TESTS, LaterTests, RobustnessTest
from fairdisco_hub.records.leaks import describe_leaks
from fairdisco_hub.records.model import FAMILIARITY, LAYOUT, Familiarity, Spec
from fairdisco_hub.records.operating_point import OPERATING_POINT, Level, OperatingPoint, read_operating_point
from fairdisco_hub.records.result import Record, read_record, serialise_record
from fairdisco_hub.reports.card import CARD_FILE, PLOT_FILE, CardSubject, generate_card_files

log = logging.getLogger(__name__)


# In a subfolder, because some timm releases fail on a second safetensors file in the root.
HEADS = "fairdisco/heads.safetensors"
ADAPTED = "fairdisco/adapted.safetensors"
"""In place of the weights, those tensors of frozen backbones that are not as the Hub has them."""
RECORD = "fairdisco/result.json"
HASHES = "fairdisco/training-hashes.txt"
ATTACHMENTS = (CARD_FILE, RECORD, HASHES, PLOT_FILE, OPERATING_POINT, FAMILIARITY, LATER_TESTS)
FETCHED = [CONFIG, PREPROCESSOR, PROCESSOR, WEIGHTS, SHARDS, f"{WEIGHTS}.index.json", HEADS, *ATTACHMENTS]
"""All that is downloaded of a model on the Hub."""

_MARKS = {
    CONFIG: rb'"fairdisco":\s*\{',
    HEADS: rb'"__metadata__":\{"format":"pt"\}',
    RECORD: rb'"weights_digest"',
    HASHES: rb"fairdisco training hashes",
    PLOT_FILE: rb"Results by group, with intervals",
    OPERATING_POINT: rb'"weights_digest"',
    FAMILIARITY: rb'"weights_digest"',
    LATER_TESTS: rb'"weights_digest"',
}
_NO_MARK = rb"(?!)"


def merge_card(folder: Path, card: bytes) -> dict[str, bytes]:
    """Add to `card` the edits of the one in `folder`, by its name. A README that we did not write stays."""
    present = read_card(folder)
    if present == card:
        return {}
    if not is_card(present) and not may_write(folder / CARD_FILE, _NO_MARK):
        log.warning("%s is your own, so it is kept, and the model's card is not written.", folder / CARD_FILE)
        return {}
    edits = read_edits(present)
    if not (edits.above_notes or edits.notes.strip()):
        return {CARD_FILE: drop_inferred_seal(card)}
    return {CARD_FILE: add_edits(card, edits) if is_card(card) else present}


def check_free(folder: Path) -> None:
    """The weights are a stock file with no mark. They are ours if our config or our heads lie beside them."""
    named.refuse_to_change(folder)
    if not is_ours(folder / CONFIG, _MARKS[CONFIG]):
        for name, mark in _MARKS.items():
            check_output(folder / name, mark)
        if not (folder / HEADS).exists():
            check_output(folder / WEIGHTS, _NO_MARK)


Model = TypeVar("Model", bound=Network)

# No loader knows this architecture, so one that would drop the extra layers fails instead.
NO_STOCK_FORM = "load_with_fairdisco_hub"


def locate(source: str | Path, revision: str | None = None, **hub_options: Any) -> tuple[Path, str | None]:
    """Find the folder that holds a model, and its commit if it came from the Hub."""
    if source == "":
        raise FairDiscoError("The model's path is empty. Give a folder or a Hub id.")
    path = Path(source).expanduser()
    own = any((path / name).is_file() for name in (CONFIG, f"model/{CONFIG}"))
    if not own and (folder := named.find_named(source)):
        if revision:
            raise FairDiscoError(f"{source} comes with the package, and has no revisions. Leave that out.")
        return folder, None
    if path.is_dir():
        return (path / "model" if (path / "model" / CONFIG).is_file() else path), None
    if path.exists():
        raise FairDiscoError(f"{source} is a file. Give the folder that holds {CONFIG} and {WEIGHTS}.")
    missing = f"There is no folder {source}"
    if isinstance(source, Path) or len(path.parts) != 2 or source[0] in "./~" or path.parent.is_dir():
        # A sibling folder named like a Hub organisation is rare; a typing mistake is not.
        raise FairDiscoError(f"{missing}. Check the path; a Hub id looks like owner/name.")
    failure = f"{missing}, and the Hub gave no model of that name"
    folder = download(source, FETCHED, failure, revision=revision, **hub_options)
    return folder, folder.name


def _drop_outdated(model: Network) -> Attachments:
    """Copy the attachments, without a threshold, a check or later tests that are of other weights."""
    attached, digest = model.attachments, cache(model.weights_digest)
    return replace(
        attached,
        operating_point=keep_if_current(attached.operating_point, digest),
        familiarity=keep_if_current(attached.familiarity, digest),
        later_tests=keep_if_current(attached.later_tests, digest),
    )


def describe_model(model: Network) -> CardSubject:
    """Gather what a card says of the model itself."""
    spec, current = model.spec, _drop_outdated(model)
    return CardSubject(
        backbone=spec.backbone,
        method=spec.method,
        classes=list(spec.label_names),
        stock_form=spec.stock_form,
        needs_group=spec.needs_group,
        pretrained_from=spec.pretrained_from,
        backbone_licence=spec.backbone_licence,
        pretraining_data=list(spec.pretraining_data),
        lineage=spec.lineage,
        operating_point=current.operating_point,
        flags_unfamiliar=current.familiarity.tells_skin if current.familiarity else False,
        members=spec.members,
        later_tests=current.later_tests.results if current.later_tests else [],
        robustness=current.later_tests.robustness if current.later_tests else [],
    )


def generate_card(
    model: Network, record: Record | None, *, loads_as: str | None = None, **options: Any
) -> dict[str, bytes]:
    """Make a sealed card and its plot, with its owner's edits to the card that the model came with.

    `loads_as` is the name of a model that comes with the package. The `options` are `generate_card_files`'.
    """
    files = generate_card_files(record, replace(describe_model(model), loads_as=loads_as), **options)
    edits = read_edits(model.attachments.files.get(CARD_FILE, b""))
    return files | {CARD_FILE: add_edits(seal_card(files[CARD_FILE]), edits)}


def attach(model: Network, record: Record, training_hashes: bytes) -> None:
    """Tie a finished training to the model's present weights: its record, its card, and its hashes.

    The training joins the lineage, and the hashes join those of the model's ancestors.
    """
    attached = model.attachments
    attached.training_hashes = unite_hashes(attached.training_hashes, training_hashes)
    model.spec.lineage = model.spec.lineage.then(describe_stage(record, hashed=True))
    attached.record, attached.weights_digest = record, record.model.weights_digest
    attached.card_contents = describe_model(model)
    attached.files = {RECORD: serialise_record(record).encode()}
    attached.files |= generate_card(model, record)


def set_operating_point(model: Network, point: OperatingPoint | None) -> None:
    if point and (point.weights_digest != model.weights_digest() or max(point.outputs) >= len(model.classes)):
        raise FairDiscoError("This operating point is of other weights. Run `fairdisco threshold` again.")
    model.attachments.operating_point = point


def store_operating_point(model: Network, folder: Path, point: OperatingPoint) -> None:
    """Add an operating point to the folder that `model` was loaded from, and show it on the card there."""
    set_operating_point(model, point)
    _store_with_card(model, folder, OPERATING_POINT)


def store_later_test(model: Network, folder: Path, record: Record, levels: Sequence[Level] = ()) -> None:
    """Add a benchmark's result to the folder that `model` was loaded from, and show it on the card there."""
    tests = _find_later_tests(model).with_result(record, levels)
    if record.robustness:
        test = RobustnessTest(data=record.data, result=record.robustness, leaks=describe_leaks([record]))
        tests = tests.with_robustness(test)
    model.attachments.later_tests = tests
    _store_with_card(model, folder, LATER_TESTS)


def store_robustness(model: Network, folder: Path, test: RobustnessTest) -> None:
    """Add a test of robustness that has no benchmark's record, as `store_later_test` adds one that has."""
    model.attachments.later_tests = _find_later_tests(model).with_robustness(test)
    _store_with_card(model, folder, LATER_TESTS)


def _find_later_tests(model: Network) -> LaterTests:
    return _drop_outdated(model).later_tests or LaterTests(weights_digest=model.weights_digest())


def _store_with_card(model: Network, folder: Path, changed: str) -> None:
    check_free(folder)
    attachments = _serialise_attachments(model, model.weights_digest())
    files = merge_card(folder, attachments[CARD_FILE])
    files |= {name: attachments[name] for name in attachments.keys() & {changed, PLOT_FILE}}
    for name, contents in files.items():
        write_file(folder / name, contents)


def serialise_current(model: Network) -> dict[str, bytes]:
    """Serialise the threshold, the check for unfamiliar pictures and the later tests, where they hold."""
    current = _drop_outdated(model)
    parts = {
        OPERATING_POINT: current.operating_point,
        FAMILIARITY: current.familiarity,
        LATER_TESTS: current.later_tests,
    }
    return {name: part.text().encode() for name, part in parts.items() if part}


def _serialise_attachments(model: Network, weights_digest: str) -> dict[str, bytes]:
    """Figures describe the weights that earned them. Changed weights keep the hashes, lineage and notes."""
    attached = model.attachments
    unchanged = attached.weights_digest == weights_digest
    files = dict(attached.files) if unchanged else {}
    if CARD_FILE not in files or describe_model(model) != attached.card_contents:
        files |= generate_card(model, attached.record if unchanged else None)
    if attached.training_hashes is not None:
        files[HASHES] = attached.training_hashes
    return files | serialise_current(model)


def serialise_tensors(tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return serialise(plain, metadata or {"format": "pt"})


def _narrow(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Use half precision if it loses nothing, so that a half-precision model stays one when saved again."""
    floats = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    if all(torch.equal(tensor.half().to(tensor.dtype), tensor) for tensor in floats.values()):
        return tensors | {name: tensor.half() for name, tensor in floats.items()}
    return tensors


def serialise_backbone(model: Network) -> bytes:
    # The prefix keeps the weights of a model with no stock form from fitting the bare backbone.
    return serialise_tensors(_narrow(model.net.state_dict(prefix="" if model.stock_form else PREFIX)))


def save(model: Network, folder: Path) -> None:
    check_free(folder)
    spec, digest = model.spec, model.weights_digest()
    if spec.lineage.stages:
        spec.lineage = extend_lineage(spec.lineage, digest)
    config = {
        "architecture": describe_stored_backbone(spec).architecture if spec.stock_form else NO_STOCK_FORM,
        "num_classes": model.num_classes,
        "num_features": model.num_features,
        "label_names": spec.label_names,
        **({"model_args": spec.model_args} if spec.model_args else {}),
        # Otherwise transformers computes in the stored precision. Releases before 4.56 read the second name.
        "dtype": "float32",
        "torch_dtype": "float32",
        "pretrained_cfg": describe_preprocessing(model),
        "fairdisco": spec.model_dump(mode="json", exclude={"label_names"}),
    }
    attachments = _serialise_attachments(model, digest)
    attachments |= merge_card(folder, attachments.pop(CARD_FILE))
    write_file(folder / HEADS, serialise_tensors(_narrow(model.heads.state_dict())))
    write_file(folder / WEIGHTS, serialise_backbone(model))
    for name in set(ATTACHMENTS) - {CARD_FILE, *attachments}:
        (folder / name).unlink(missing_ok=True)
    for name, contents in attachments.items():
        write_file(folder / name, contents)
    write_file(folder / CONFIG, json.dumps(config, indent=1, ensure_ascii=False) + "\n")


def read_spec(folder: Path) -> Spec:
    config = read_config(folder)
    ours = config.get("fairdisco")
    if not isinstance(ours, dict):
        raise FairDiscoError(
            f"{folder} was not saved by fairdisco-hub: its {CONFIG} has no 'fairdisco' key. "
            "Load it with timm or transformers, or score it with `fairdisco benchmark`."
        )
    fields = ours | {"label_names": config.get("label_names")}
    return Spec.read_versioned(fields, folder / CONFIG, "Copy or download it again.")


def _add_prefix(tensors: dict[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _is_bare_classifier(spec: Spec, folder: Path) -> bool:
    """Tell whether transformers saved it again. Any other folder that lacks the heads is a broken copy."""
    return spec.stock_form and not (folder / HEADS).exists() and "model_type" in read_config(folder)


def build(kind: type[Model], spec: Spec) -> Model:
    """Build the network that `spec` describes, with random weights."""
    layout = spec.model_dump(include=LAYOUT)
    build = partial(kind, describe_stored_backbone(spec), len(spec.label_names), **layout)
    return build_within_limits(build, spec.model_args)


def lacks_backbones(folder: Path) -> bool:
    """Tell whether the folder leaves its frozen backbones to the Hub, as the package's own does."""
    return (folder / ADAPTED).is_file() and not (folder / WEIGHTS).exists()


def load(kind: type[Model], folder: Path, **hub_options: Any) -> Model:
    spec = read_spec(folder)
    if named.is_named(folder):
        named.state_licence(folder.name)
    fetches = lacks_backbones(folder) and bool(spec.parts) and all(part.revision for part in spec.parts)
    backbone = read_tensors(folder / ADAPTED) if fetches else read_timm_tensors(folder)
    tensors = _add_prefix(backbone, PREFIX if spec.stock_form else "")
    if _is_bare_classifier(spec, folder):
        log.warning(
            "%s has only the classifier, as transformers saves it. The heads that train, the threshold, the "
            "check for unfamiliar pictures and the results stay with the model that it came from.",
            folder,
        )
        spec.heads = []
    else:
        tensors |= _add_prefix(read_tensors(folder / HEADS), "heads.")
    if fetches:
        tensors = read_published_backbones(spec, **hub_options) | tensors
    try:
        model = build(kind, spec)
        model.load_state_dict(tensors, strict=True)
    except (RuntimeError, TypeError, AssertionError) as error:
        raise FairDiscoError(
            f"The weights in {folder} do not fit its {CONFIG} ({cause_of(error)}). Copy all its files again."
        ) from error
    model.spec, trained = spec, [stage.weights_digest for stage in spec.lineage.stages]
    load_attachments(model, folder)
    if fetches and model.attachments.weights_digest not in trained:
        raise FairDiscoError(
            f"The cached backbones are not those that {folder.name} was trained on. "
            "Load it with force_download=True."
        )
    return model.eval()


def read_published_backbones(spec: Spec, **hub_options: Any) -> dict[str, torch.Tensor]:
    """Read the Hub's weights of backbones side by side, rounded to half precision as training left them."""
    return {
        f"{PREFIX}branches.{number}.{PREFIX}{name}": tensor.half()
        for number, tensors in enumerate(fetch_parts(spec.parts, **hub_options))
        for name, tensor in tensors.items()
        if not name.startswith("head.")
    }


def load_attachments(model: Network, folder: Path) -> None:
    attached, spec, remedy = model.attachments, model.spec, "Copy the model again."
    attached.weights_digest = digest = model.weights_digest()
    record = read_record(folder / RECORD) if (folder / RECORD).is_file() else None
    current = record is None or record.model.weights_digest == digest
    files: dict[str, bytes | None] = {CARD_FILE: read_card(folder)}
    if current:
        attached.record = record
        files |= {name: read_if_present(folder / name, "record or plot") for name in (RECORD, PLOT_FILE)}
    attached.files = {name: contents for name, contents in files.items() if contents}
    attached.training_hashes = read_if_present(folder / HASHES, "list of hashes")
    set_operating_point(model, read_operating_point(folder, digest))
    if (path := folder / FAMILIARITY).is_file():
        attached.familiarity = Familiarity.read_file(path, "check for unfamiliar pictures", remedy)
    if (path := folder / LATER_TESTS).is_file():
        attached.later_tests = LaterTests.read_file(path, "list of test results", remedy)

    stored, stored_from = spec.lineage, spec.pretrained_from
    spec.pretrained_from = find_stored_origin(spec, record)
    spec.lineage = complete_lineage(
        spec,
        digest,
        record,
        has_hashes=attached.training_hashes is not None,
        card_licence=read_backbone_card(folder).licence,
    )
    # With no record to give them away, weights that were edited on disk show only against the lineage.
    same_weights = current and (not stored.stages or stored.stages[-1].weights_digest == digest)
    if same_weights and spec.pretrained_from == stored_from:
        attached.card_contents = describe_model(model)
