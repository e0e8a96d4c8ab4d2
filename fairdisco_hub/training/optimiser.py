"""Adam, the learning rate of each parameter, and its schedule."""

import math
from collections import defaultdict
from fnmatch import fnmatch

import torch
from torch import nn

from fairdisco_hub.methods.base import Method
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.settings import Settings

STEP_DECAY, STEP_EPOCHS = 0.9, 2


def may_fuse(device: torch.device, precision: str) -> bool:
    """Fused Adam is trusted to undo the loss scale and to skip an overflow, and on MPS it may do neither."""
    return (device.type, precision) != ("mps", "fp16")


def build_optimiser(
    model: FairDisCo,
    method: Method,
    settings: Settings,
    finer: nn.Module | None = None,
    *,
    fused: bool = True,
) -> tuple[torch.optim.Optimizer, list[nn.Parameter]]:
    """Build AdamW, which is the paper's Adam when there is no weight decay, and list its parameters.

    A checkpoint numbers the moments by that list, so its order may never change.
    """
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    classifier = model.pretrained_cfg["classifier"] or ()
    head_names = ("heads.", *([classifier] if isinstance(classifier, str) else classifier))
    backbone = [name for name in trained if not name.startswith(head_names)]
    of_model = set(model.parameters())  # A method may hold on to the model.
    for prefix, part in {"method": method, "finer": finer or nn.Module()}.items():
        named = part.named_parameters(prefix)
        trained |= {name: own for name, own in named if own.requires_grad and own not in of_model}
    scales = dict.fromkeys(trained, settings.head_rate) | dict.fromkeys(backbone, 1.0)
    if settings.layer_decay < 1:
        position = model.group_matcher()
        from_the_top = sorted({position(name) for name in backbone}, reverse=True)
        scales |= {name: settings.layer_decay ** from_the_top.index(position(name)) for name in backbone}
    for owner, scale in method.rate_scales().items():
        prefixes = (f"heads.{owner}.", f"method.{owner}.")
        scales |= {name: scales[name] * scale for name in trained if f"{name}.".startswith(prefixes)}
    alike = defaultdict(list)
    for name, parameter in trained.items():
        alike[scales[name], settings.weight_decay if parameter.ndim > 1 else 0.0].append(name)
    groups, spared = defaultdict(list), model.no_weight_decay()
    for (scale, decay), names in alike.items():
        for name in names:
            is_spared = any(fnmatch(name, pattern) for pattern in spared)
            groups[scale, 0.0 if is_spared else decay].append(trained[name])
    optimiser = torch.optim.AdamW(
        [
            {"params": group, "scale": scale, "weight_decay": decay}
            for (scale, decay), group in groups.items()
        ],
        lr=settings.lr,
        fused=fused,
    )
    return optimiser, [trained[name] for names in alike.values() for name in names]


def learning_rate(settings: Settings, step: int, steps_an_epoch: int) -> float:
    """Compute it from the step alone, so that a resumed run needs no scheduler state."""
    steps = settings.epochs * steps_an_epoch
    rise = min(1.0, (step + 1) / max(1.0, settings.warmup * steps))
    if settings.schedule == "step":
        return settings.lr * rise * STEP_DECAY ** (step // steps_an_epoch // STEP_EPOCHS)
    return settings.lr * rise * (1 + math.cos(math.pi * step / steps)) / 2
