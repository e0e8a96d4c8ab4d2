"""One model from several runs' heads on the same frozen backbone."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.models import storage
from fairdisco_hub.models.backbones.building import describe_stored_backbone
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.guards import CONFIG
from fairdisco_hub.models.lineage import unite_hashes
from fairdisco_hub.models.network import digest_tensors
from fairdisco_hub.records.model import LAYOUT, Lineage, Spec, Stage

_MAY_DIFFER = {"group_names", "heads", "lineage", "member_digests"}


def merge_models(
    runs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    name: str | None = None,
) -> FairDisCo:
    """Save and return one model whose logits are the mean of several runs', such as five folds'.

    The runs must have the same frozen backbone, so the model costs hardly more to run than one of them.
    It has trained on all that any of them has. `choose_threshold(out, folds=runs, ...)` then gives it an
    operating point, and figures from the rows that each fold held out.

    Args:
        runs: Runs, or folders that hold them.
        out: A new folder.
        name: What its lineage calls it; the folder's name by default.
    """
    folder = Path(out).expanduser()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise FairDiscoError(f"{folder} is not empty, and is left as it is. Give --out a new folder.")
    paths = _find_models([runs] if isinstance(runs, str | os.PathLike) else runs)
    first = storage.load(FairDisCo, paths[0])
    layers, specs, digests, hashes = [], [], [], None
    for path in paths:  # One at a time, since each holds a backbone.
        member = first if path == paths[0] else storage.load(FairDisCo, path)
        _check_mergeable(member.spec, path)
        _check_alike(first, member, f"{paths[0]} and {path}")
        layers.append(_read_layers(member, first))
        specs.append(member.spec)
        digests.append(member.attachments.weights_digest)
        if own := member.attachments.training_hashes:
            hashes = unite_hashes(hashes, own)
    if len(set(digests)) < len(digests):
        raise FairDiscoError("One model is there twice, and would count twice. Give each run once.")

    merged = _join_heads(first, layers)
    digest, stages = merged.weights_digest(), [stage for spec in specs for stage in spec.lineage.stages]
    stage = Stage(
        name=name or folder.resolve().name,
        method=first.spec.method,
        weights_digest=digest,
        data=Lineage(stages=stages).data,
        hashed=all(spec.lineage.fully_hashed for spec in specs),
    )
    # Those that are no member's own training: a common parent, or a publisher's restriction.
    earlier = {one.weights_digest: one for one in stages if one.licence or one.weights_digest not in digests}
    lineage = Lineage(stages=[*earlier.values(), stage])
    merged.spec = merged.spec.model_copy(update={"lineage": lineage, "member_digests": digests})
    merged.attachments.training_hashes = hashes
    # It reads the first run's standardised features, which are the merged model's too.
    if first.spec.standardise and (check := first.familiarity):
        merged.familiarity = check.model_copy(update={"weights_digest": digest})
    merged.save_pretrained(folder)
    return merged


def _find_models(given: Iterable[str | os.PathLike[str]]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in (Path(one).expanduser() for one in given):
        if not (configs := sorted(path.glob(CONFIG)) or sorted(path.rglob(f"model/{CONFIG}"))):
            raise FairDiscoError(f"{path} holds no finished run. Give runs, or the folder of a sweep's.")
        found |= {config.parent.resolve(): config.parent for config in configs}
    if len(found) < 2:
        raise FairDiscoError("Merging takes two runs or more. Train each fold, as `fairdisco sweep` does.")
    return list(found.values())


def _check_mergeable(spec: Spec, path: Path) -> None:
    if not spec.neck_width or spec.needs_group or spec.member_digests:
        raise FairDiscoError(
            f"{path} cannot be merged. That takes single runs of a recipe with a frozen backbone, such as "
            "`frozen`, by a method that needs no group to predict."
        )


def _check_alike(first: FairDisCo, other: FairDisCo, names: str) -> None:
    ours, theirs = (model.spec.model_dump(exclude=_MAY_DIFFER) for model in (first, other))
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise FairDiscoError(f"{names} differ in {listing(differing)}. Give the runs of one entry.")
    if digest_tensors(first.net.state_dict()) != digest_tensors(other.net.state_dict()):
        raise FairDiscoError(f"{names} have different backbones. Train them with trainable_blocks=0.")


def _read_layers(member: FairDisCo, first: FairDisCo) -> list[Tensor]:
    """Read the neck's and the classifier's weights and biases, as they act after `first`'s standardiser."""
    weight, bias = (tensor.detach() for tensor in member.heads.neck[0].parameters())
    if member.spec.standardise:
        own, common = member.heads.standardiser, first.heads.standardiser
        bias = bias + weight @ ((common.mean - own.mean) / own.spread)
        weight = weight * (common.spread / own.spread)
    return [weight, bias, *(tensor.detach() for tensor in member.get_classifier().parameters())]


def _join_heads(first: FairDisCo, layers: list[list[Tensor]]) -> FairDisCo:
    """The necks side by side are one wider neck, and the classifiers' mean is one linear layer on it."""
    spec = first.spec.model_copy(update={"heads": [], "neck_width": len(layers) * first.spec.neck_width})
    layout: dict[str, Any] = spec.model_dump(include=LAYOUT) | spec.model_args
    merged = FairDisCo(describe_stored_backbone(spec), **layout)
    merged.spec, merged.net = spec, first.net
    neck_weights, neck_biases, weights, biases = zip(*layers, strict=True)
    joined = {
        "neck.0.weight": torch.cat(neck_weights),
        "neck.0.bias": torch.cat(neck_biases),
        "diagnosis.weight": torch.cat(weights, dim=1) / len(layers),
        "diagnosis.bias": torch.stack(biases).mean(dim=0),
    }
    if first.record and first.record.settings["half_weights"]:
        joined = {name: tensor.half() for name, tensor in joined.items()}
    common = first.heads.state_dict()
    merged.heads.load_state_dict({name: joined.get(name, common[name]) for name in merged.heads.state_dict()})
    return merged.eval()
