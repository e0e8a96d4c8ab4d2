"""The one training loop, which serves every method on any number of processes."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.augment import draw_warps
from fairdisco_hub.methods.base import Batch, Method
from fairdisco_hub.methods.registry import method_class
from fairdisco_hub.models.precision import DTYPES, autocast, fastest_precision
from fairdisco_hub.models.prediction import evaluating
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.encoders import EndToEnd
from fairdisco_hub.training.feed import in_batches
from fairdisco_hub.training.optimiser import build_optimiser, learning_rate
from fairdisco_hub.training.processes import gather_with_gradient
from fairdisco_hub.training.sampling import draw_epoch

Tensors = dict[str, Tensor]

# Looking at the loss makes the host wait for the device, so it is done between steps, and seldom.
STEPS_BETWEEN_CHECKS = 25


class Objective(nn.Module):
    """Everything with a gradient runs inside this forward, or DDP would not synchronise it."""

    def __init__(self, encoder: EndToEnd, method: Method, precision: str, process_count: int) -> None:
        super().__init__()
        self.encoder, self.method = encoder, method
        self.precision, self.process_count = precision, process_count
        self.encode = torch.compile(encoder.forward) if encoder.settings.compile else encoder.forward

    def forward(
        self, rows: Tensor, warps: Tensor | None, labels: Tensor, groups: Tensor, own: slice, progress: float
    ) -> Tensors:
        with autocast(rows.device, self.precision):
            outputs = self.encode(rows, groups[own], warps)
        # The heads then see the whole batch, so the contrastive loss and its BatchNorm are one process's.
        z, logits = (gather_with_gradient(output.float(), self.process_count) for output in outputs)
        terms = self.method.losses(self.encoder.model, Batch(z, logits, labels, groups), progress)
        weights = self.method.loss_weights(progress)
        total = torch.stack([term * weights.get(name, 1.0) for name, term in terms.items()]).sum()
        return {"loss": total} | {f"loss_{name}": term.detach() for name, term in terms.items()}


class Trainer:
    def __init__(self, accelerator: Accelerator, encoder: EndToEnd, prepared: Prepared) -> None:
        self.accelerator, self.encoder, self.prepared = accelerator, encoder, prepared
        self.model, self.settings, self.device = encoder.model, encoder.settings, accelerator.device
        self.precision = _precision(self.settings, self.device)
        rows = prepared.rows
        self.labels = pd.Index(self.model.label_names).get_indexer(rows["label"])
        self.groups = pd.Index(self.model.group_names).get_indexer(rows["group"])
        # Out of domain, the model knows only some of these.
        self.dataset_groups = pd.Index(prepared.groups).get_indexer(rows["group"])
        self.train_rows = self.positions("train")
        self.steps_an_epoch = -(-len(self.train_rows) // self.settings.batch_size)

        cells = np.zeros((len(self.model.label_names), len(self.model.group_names)))
        np.add.at(cells, (self.labels[self.train_rows], self.groups[self.train_rows]), 1)
        self.method = method_class(self.settings.method)(
            torch.from_numpy(cells), self.settings.alpha, self.settings.beta, self.settings.method_options
        )
        objective = Objective(encoder, self.method, self.precision, accelerator.num_processes).to(self.device)
        _to_channels_last(self.model)
        torch.backends.cudnn.benchmark = True  # Every batch has one shape.
        with accelerator.local_main_process_first():
            self.feed = encoder.feed(prepared)
        self.objective = accelerator.prepare_model(objective)
        self.optimiser = build_optimiser(self.model, self.method, self.settings)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

        frozen = {name for name, parameter in self.model.named_parameters() if not parameter.requires_grad}
        self.weights = {
            name: tensor for name, tensor in self.model.state_dict().items() if name not in frozen
        }
        """Views of all that training changes in the model."""
        floats = {name: tensor for name, tensor in self.weights.items() if tensor.is_floating_point()}
        self.averaged = copied(floats) if self.settings.averaging else {}

    def positions(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.prepared.rows["split"] == split)

    def train_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        """Train one epoch, counted from 0, whose every random draw follows from the seed and its number."""
        settings, rank, started = self.settings, self.accelerator.process_index, time.perf_counter()
        rng = np.random.default_rng([settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)) + rank)
        known = self.labels[self.train_rows], self.groups[self.train_rows]
        drawn = self.train_rows[draw_epoch(rng, *known, self.method.sampling, settings.batch_size)]
        labels, groups = (self._on_device(codes[drawn]) for codes in (self.labels, self.groups))
        share = settings.batch_size // self.accelerator.num_processes
        own = slice(rank * share, (rank + 1) * share)
        warps: Any = [None] * len(drawn)
        if self.encoder.augments:
            warps = draw_warps(rng, drawn.size).unflatten(0, drawn.shape)[:, own].to(self.device)

        self.objective.train()
        terms: Tensors = {}
        unchecked, checked = [], []
        for index, rows in enumerate(self.feed.batches(list(drawn[:, own]))):
            step = epoch * self.steps_an_epoch + index
            terms = self.step(step, rows, warps[index], labels[index], groups[index], own)
            unchecked.append(torch.stack(list(terms.values())).detach())
            advance(1)
            if len(unchecked) == STEPS_BETWEEN_CHECKS or index + 1 == len(drawn):
                checked += torch.stack(unchecked).tolist()
                _check_finite(np.array(checked), list(terms), epoch)
                unchecked.clear()
        seconds = time.perf_counter() - started
        means = dict(zip(terms, np.mean(checked, axis=0).tolist(), strict=True))
        return means | {"seconds": seconds, "images_per_second": drawn.size / seconds}

    def step(
        self, step: int, rows: Tensor, warps: Tensor | None, labels: Tensor, groups: Tensor, own: slice
    ) -> Tensors:
        """One update. Nothing in it makes the host wait for the device."""
        rate = learning_rate(self.settings, step, self.steps_an_epoch)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["scale"]
        progress = step / (self.settings.epochs * self.steps_an_epoch)
        terms = self.objective(rows, warps, labels, groups, own, progress)
        self.accelerator.backward(self.scaler.scale(terms["loss"]))
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        # Early on, the plain mean so far, so that the untrained weights do not linger.
        share = max(1 - self.settings.averaging, 1 / (step + 1))
        for name, average in self.averaged.items():
            average.lerp_(self.weights[name], share)
        return terms

    def score(self, positions: np.ndarray, precision: str) -> Batch:
        """z and logits of each row exactly once, on the CPU, in order, in every process."""
        accelerator = self.accelerator
        if accelerator.num_processes > 1:
            for buffer in self.model.buffers():  # Each process has its own BatchNorm statistics.
                torch.distributed.broadcast(buffer, 0)
        own = np.array_split(positions, accelerator.num_processes)[accelerator.process_index]
        batches = in_batches(own, self.settings.batch_size // accelerator.num_processes)
        parts = []
        with evaluating(self.encoder), autocast(self.device, precision):
            for batch, rows in zip(batches, self.feed.batches(batches), strict=True):
                outputs = self.encoder(rows, self._on_device(self.groups[batch]))
                # Copied, since a class token is a view that would keep all its patch tokens alive.
                parts.append([output.to("cpu", torch.float32, copy=True) for output in outputs])
        z, logits = (torch.cat(column) for column in zip(*gather_object(parts), strict=True))
        if not logits.isfinite().all():
            raise FairDiscoError("The model's output turned NaN or infinite. Lower --lr and train again.")
        return Batch(z, logits, *(torch.from_numpy(codes[positions]) for codes in (self.labels, self.groups)))

    def use_weights(self, weights: Tensors) -> None:
        for name, tensor in weights.items():
            self.weights[name].copy_(tensor)

    @contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Inside, the model has the running average of its weights, if one is kept."""
        trained = copied(self.weights) if self.averaged else {}
        self.use_weights(self.averaged)
        yield
        self.use_weights(trained)

    def state(self) -> dict[str, Tensors]:
        """All that the next epoch depends on."""
        moments = self.optimiser.state_dict()["state"]
        return {
            "weights": self.weights,
            "averaged": self.averaged,
            "method": self.method.state_dict(),
            "scaler": {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()},
            "optimiser": {
                f"{at}.{name}": value for at, kept in moments.items() for name, value in kept.items()
            },
        }

    def restore(self, state: dict[str, Tensors]) -> None:
        self.use_weights(state["weights"])
        for name, average in self.averaged.items():
            average.copy_(state["averaged"][name])
        self.method.load_state_dict(state["method"])
        if state["scaler"]:
            self.scaler.load_state_dict({name: value.item() for name, value in state["scaler"].items()})
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, Tensors] = {}
        for key, value in state["optimiser"].items():
            at, name = key.split(".")
            # The fused step walks raw memory, so a moment must be laid out like its parameter.
            laid_out = value if name == "step" else torch.empty_like(parameters[int(at)]).copy_(value)
            moments.setdefault(int(at), {})[name] = laid_out
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def _on_device(self, codes: np.ndarray) -> Tensor:
        return torch.from_numpy(codes).to(self.device)


def copied(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _to_channels_last(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)


def _precision(settings: Settings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    if (launched_with := os.environ.get("ACCELERATE_MIXED_PRECISION")) in DTYPES:
        return str(launched_with)
    # On cached features, casting costs more than the small products save.
    return "fp32" if settings.trainable_blocks == 0 else fastest_precision(device)


def _check_finite(values: np.ndarray, names: list[str], epoch: int) -> None:
    broken = ~np.isfinite(values)
    if broken.any():
        step = int(broken.any(axis=1).argmax())
        terms = [name for name, bad in zip(names[1:], broken[step, 1:], strict=True) if bad] or names[:1]
        raise FairDiscoError(
            f"The loss turned NaN or infinite in epoch {epoch + 1}, step {step + 1}, in {', '.join(terms)}. "
            "Lower --lr, --alpha or --beta, or use --precision fp32, and train again with --overwrite."
        )
