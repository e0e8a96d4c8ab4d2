"""The one training loop, which serves every method on any number of processes."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import TorchDynamoPlugin, gather_object
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.background import in_batches
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.augment import draw_warps
from fairdisco_hub.methods.base import Batch, Method, Sampling, TrainingRows, balance_cells
from fairdisco_hub.methods.finer import FinerDiagnosis
from fairdisco_hub.methods.registry import method_class
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.heads import sum_kinds
from fairdisco_hub.models.network import evaluating
from fairdisco_hub.models.precision import autocast, fastest_precision, memory_format
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training import round_trip
from fairdisco_hub.training.building import round_to_half
from fairdisco_hub.training.distributed import gather_with_gradient
from fairdisco_hub.training.encoders import EndToEnd
from fairdisco_hub.training.kinds import encode_kinds
from fairdisco_hub.training.launcher import Launch
from fairdisco_hub.training.optimiser import build_optimiser, learning_rate, may_fuse
from fairdisco_hub.training.run_folder import ResumeError


def encode_rows(prepared: Prepared, model: FairDisCo, *, with_conditions: bool) -> np.ndarray:
    """[5, rows]: label, group, dataset, finer diagnosis and kind. The group and the last two may be -1."""
    rows = prepared.rows
    datasets = pd.factorize(rows["dataset"], sort=True)[0] if "dataset" in rows else np.zeros(len(rows), int)
    return np.stack(
        [
            pd.Index(model.label_names).get_indexer(rows["label"]),
            pd.Index(model.group_names).get_indexer(rows["group"]),
            datasets,
            _encode_conditions(rows) if with_conditions else np.full(len(rows), -1),
            encode_kinds(rows, model.spec.kinds),
        ]
    )


def _encode_conditions(rows: pd.DataFrame) -> np.ndarray:
    finer = rows["condition"].where((rows["condition"] != rows["label"]) & (rows["split"] == "train"))
    codes, names = pd.factorize(finer.mask(finer == ""), sort=True)
    if len(names) < 2:
        raise FairDiscoError(
            "condition_weight needs a finer diagnosis than the classes, and this data has none. "
            "Leave it out, or train on coarser classes with --classes 3 or --class-map."
        )
    return codes


def draw_epoch(
    rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, sampling: Sampling, batch_size: int
) -> np.ndarray:
    """Draw (steps, batch_size) positions. An epoch is as many draws as rows, rounded up to whole batches."""
    shape = (-(-len(labels) // batch_size), batch_size)
    if sampling == "uniform":
        return np.resize(rng.permutation(len(labels)), shape)
    cells = groups if sampling == "cell" else np.zeros_like(groups)
    weights = balance_cells(torch.from_numpy(labels), torch.from_numpy(cells)).numpy()
    return rng.choice(len(labels), shape, p=weights / weights.sum())


def make_batch(model: FairDisCo, z: Tensor, logits: Tensor, codes: Tensor) -> Batch:
    if not model.kinds:
        return Batch(z, logits, *codes)
    head = model.get_classifier()
    # In fp32, like z here, so that the classes' probabilities are the very sums of the kinds'.
    kind_logits = functional.linear(z, head.weight.to(z.device), head.bias.to(z.device))
    return replace(
        Batch(z, sum_kinds(kind_logits, head.membership.to(z.device)), *codes), kind_logits=kind_logits
    )


class Objective(nn.Module):
    """Everything with a gradient runs inside this forward, or DDP would not synchronise it."""

    def __init__(
        self, encoder: EndToEnd, method: Method, conditions: int, precision: str, process_count: int
    ) -> None:
        """`conditions` is the number of finer diagnoses to learn beside the classes; 0 for none."""
        super().__init__()
        self.encoder, self.method = encoder, method
        self.finer = FinerDiagnosis(encoder.model.head_hidden_size, conditions) if conditions else None
        self.precision, self.process_count = precision, process_count
        launched_with = TorchDynamoPlugin().to_kwargs()
        compiles = encoder.settings.compile or "backend" in launched_with
        self.encode = torch.compile(encoder.forward, **launched_with) if compiles else encoder.forward

    def forward(
        self, rows: Tensor, warps: Tensor | None, codes: Tensor, own: slice, progress: float
    ) -> dict[str, Tensor]:
        """`codes` (5, B) are the whole batch's, as `encode_rows` gives them."""
        model, groups = self.encoder.model, codes[1]
        with autocast(rows.device, self.precision):
            outputs = self.encode(rows, groups[own], warps)
        # The heads then see the whole batch, so the contrastive loss and its BatchNorm are one process's.
        logits, z = (gather_with_gradient(output.float(), self.process_count) for output in outputs)
        batch = make_batch(model, z, logits, codes)
        terms = self._check_terms(self.method.losses(model, batch, progress))
        if model.kinds:
            terms |= {"kind": self.method.kind_loss(batch)}
        weights = self.method.loss_weights(progress)
        if self.finer:
            terms |= {"condition": self.finer(batch)}
            weights = weights | {"condition": self.encoder.settings.condition_weight}
        total = torch.stack([term * weights.get(name, 1.0) for name, term in terms.items()]).sum()
        return {"loss": total} | {f"loss_{name}": term.detach() for name, term in terms.items()}

    def _check_terms(self, terms: object) -> dict[str, Tensor]:
        method = self.encoder.settings.method
        if not (isinstance(terms, dict) and terms):
            raise FairDiscoError(f'The losses of {method} must be a dict, such as {{"diagnosis": loss}}.')
        for name, term in terms.items():
            if not (isinstance(term, Tensor) and term.numel() == 1):
                raise FairDiscoError(
                    f"The term {name!r} of {method} must be a tensor of one number. Take its mean."
                )
        return {name: term.reshape(()) for name, term in terms.items()}


Tensors = dict[str, Tensor]

# Looking at the loss makes the host wait for the device, so it is done between steps, and seldom.
STEPS_BETWEEN_CHECKS = 25
# Whatever is fitted to the features sees at most this many training rows, which keeps memory flat.
MOST_FEATURE_ROWS = 20_000


class Trainer:
    def __init__(
        self, accelerator: Accelerator, encoder: EndToEnd, prepared: Prepared, launch: Launch
    ) -> None:
        self.accelerator, self.encoder, self.prepared = accelerator, encoder, prepared
        self.model, self.settings, self.device = encoder.model, encoder.settings, encoder.model.device
        self.backbone_precision = _choose_precision(self.settings, launch, self.device)
        # On cached features, casting costs more than a head's small products save.
        head_alone = self.settings.trainable_blocks == 0 and self.settings.cache_features
        self.precision = "fp32" if head_alone else self.backbone_precision
        self.codes = encode_rows(prepared, self.model, with_conditions=self.settings.condition_weight > 0)
        # Out of domain, the model knows only some of these.
        self.data_groups = pd.Index(prepared.groups, dtype=object).get_indexer(prepared.rows["group"])
        self.train_rows = self.positions("train")
        self.steps_an_update = self.settings.gradient_accumulation_steps
        self.rows_an_update = self.settings.batch_size * self.steps_an_update
        self.updates_an_epoch = -(-len(self.train_rows) // self.rows_an_update)
        self.steps_an_epoch = self.updates_an_epoch * self.steps_an_update

        train = TrainingRows(*torch.from_numpy(self.codes[:, self.train_rows]))
        self.method = self._build_method(train)
        conditions = int(train.conditions.max()) + 1
        objective = Objective(encoder, self.method, conditions, self.precision, accelerator.num_processes)
        objective.to(self.device)
        self.training_only = {name: part for name, part in objective.named_children() if name != "encoder"}
        """What is trained and resumed, and is no part of the saved model."""
        _lay_out_convolutions(self.model, memory_format(self.device))
        torch.backends.cudnn.benchmark = True  # Every batch has one shape.
        with accelerator.local_main_process_first():
            self.feed = encoder.feed(prepared, self.backbone_precision)
        self._fit_standardiser()
        self._size_lazy_layers()
        # Ours use every parameter in every step, and are spared the search.
        may_skip = _is_plug_in(self.method)
        accelerator.ddp_handler = DistributedDataParallelKwargs(find_unused_parameters=may_skip)
        accelerator.gradient_accumulation_steps = self.steps_an_update
        self.objective = accelerator.prepare_model(objective, device_placement=False)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self.optimiser, self.parameters = build_optimiser(
            self.model,
            self.method,
            self.settings,
            objective.finer,
            fused=may_fuse(self.device, self.precision),
        )

        frozen = {name for name, parameter in self.model.named_parameters() if not parameter.requires_grad}
        self.weights = {
            name: tensor for name, tensor in self.model.state_dict().items() if name not in frozen
        }
        """Views of all that training changes in the model."""
        floats = {name: tensor for name, tensor in self.weights.items() if tensor.is_floating_point()}
        self.averaged = copy_tensors(floats) if self.settings.averaging else {}

    def _build_method(self, train: TrainingRows) -> Method:
        settings, known = self.settings, train.groups >= 0
        cells = torch.zeros(len(self.model.label_names), len(self.model.group_names))
        cells.index_put_((train.labels[known], train.groups[known]), torch.ones(1), accumulate=True)
        method = method_class(settings.method)(cells, settings.alpha, settings.beta, settings.method_options)
        method.setup(self.model, train)
        if _is_plug_in(method):
            # Now, before a network that it has changed is trained, or fills the shared cache of features.
            round_trip.check_saves(self.encoder, *self.sample_pictures(self.train_rows))
        return method

    def sample_pictures(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read a few of these rows' pictures and groups, spread over them, for a check of the model."""
        few = positions[:: max(1, len(positions) // round_trip.PICTURES)][: round_trip.PICTURES]
        return self.prepared.read(few), self.codes[1, few]

    def _fit_standardiser(self) -> None:
        """A parent's stays, since its neck was trained on it."""
        standardiser = getattr(self.model.heads, "standardiser", None)
        if standardiser is None or standardiser.is_fitted():
            return
        standardiser.fit(self.read_standardised(self.sample_train_rows()).to(self.device))
        if self.settings.half_weights:
            round_to_half(standardiser)

    def sample_train_rows(self) -> np.ndarray:
        return np.sort(
            np.random.default_rng(self.settings.seed).permutation(self.train_rows)[:MOST_FEATURE_ROWS]
        )

    def read_standardised(self, positions: np.ndarray) -> Tensor:
        """Give what the standardiser makes of these rows, as `score` gives z."""
        seen: list[Tensor] = []
        with self.model.heads.standardiser.register_forward_hook(
            lambda *call: seen.append(call[2].float().cpu())
        ):
            self.score(positions, self.precision)
        return torch.cat(gather_object(seen))

    def _size_lazy_layers(self) -> None:
        """A layer such as `nn.LazyLinear` has no parameters to optimise until it has seen a batch."""
        if any(map(nn.parameter.is_lazy, self.method.parameters())):
            scored = self.score(self.train_rows[: self.settings.batch_size], self.precision)
            batch = Batch(*(None if one is None else one.to(self.device) for one in vars(scored).values()))  # type: ignore[arg-type]
            with evaluating(self.model), evaluating(self.method):
                self.method.losses(self.model, batch, 0.0)

    def _check_nothing_untrained(self) -> None:
        optimised = set(self.parameters)
        named = self.method.named_parameters()
        if late := [name for name, one in named if one.requires_grad and one not in optimised]:
            raise FairDiscoError(
                f"{self.settings.method} made {listing(late)} during training, too late to be trained. "
                "Make parameters in `__init__`, or in `setup` if they need the model."
            )

    def positions(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.prepared.rows["split"] == split)

    def train_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        """Train one epoch, counted from 0, whose every random draw follows from the seed and its number."""
        settings, rank, started = self.settings, self.accelerator.process_index, time.perf_counter()
        rng = np.random.default_rng([settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)) + rank)
        labels, groups = self.codes[:2, self.train_rows]
        updates = draw_epoch(rng, labels, groups, self.method.sampling, self.rows_an_update)
        drawn = self.train_rows[updates.reshape(-1, settings.batch_size)]
        codes = self._to_device(self.codes[:, drawn])
        share = settings.batch_size // self.accelerator.num_processes
        own = slice(rank * share, (rank + 1) * share)
        warps: Any = [None] * len(drawn)
        if self.encoder.augments:
            warps = draw_warps(rng, drawn.size, self.model.framing)
            warps = warps.unflatten(0, drawn.shape)[:, own].to(self.device)

        self.objective.train()
        unchecked: list[Tensors] = []
        checked: list[dict[str, float]] = []
        for index, rows in enumerate(self.feed.batches(list(drawn[:, own]))):
            step = epoch * self.steps_an_epoch + index
            unchecked.append(self.step(step, rows, warps[index], codes[:, index], own))
            advance(1)
            if len(unchecked) == STEPS_BETWEEN_CHECKS or index + 1 == len(drawn):
                values = iter(torch.stack([term for terms in unchecked for term in terms.values()]).tolist())
                checked += [{name: next(values) for name in terms} for terms in unchecked]
                _check_finite(checked, epoch)
                self._check_nothing_untrained()
                unchecked.clear()
        seconds = time.perf_counter() - started
        means = pd.DataFrame(checked).mean().to_dict()  # A term may be there in some steps only.
        return means | {"seconds": seconds, "images_per_second": drawn.size / seconds}

    def step(self, step: int, rows: Tensor, warps: Tensor | None, codes: Tensor, own: slice) -> Tensors:
        """Add one batch's gradient, and update after the last. Nothing makes the host wait for the device."""
        update, within = divmod(step, self.steps_an_update)
        is_last = within + 1 == self.steps_an_update
        progress = update / (self.settings.epochs * self.updates_an_epoch)
        with nullcontext() if is_last else self.accelerator.no_sync(self.objective):
            terms = self.objective(rows, warps, codes, own, progress)
            self.accelerator.backward(self.scaler.scale(terms["loss"]))
        if is_last:
            self._update_weights(update)
        return terms | {"loss": terms["loss"].detach()}

    def _update_weights(self, update: int) -> None:
        rate = learning_rate(self.settings, update, self.updates_an_epoch)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["scale"]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        # Early on, the plain mean so far, so that the untrained weights do not linger.
        share = max(1 - self.settings.averaging, 1 / (update + 1))
        for name, average in self.averaged.items():
            average.lerp_(self.weights[name], share)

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
                outputs = self.encoder(rows, self._to_device(self.codes[1, batch]))
                # Copied, since a class token is a view that would keep all its patch tokens alive.
                parts.append([output.to("cpu", torch.float32, copy=True) for output in outputs])
        logits, z = (torch.cat(column) for column in zip(*gather_object(parts), strict=True))
        if not logits.isfinite().all():
            raise FairDiscoError("The model's output turned NaN or infinite. Lower --lr and train again.")
        with torch.no_grad():
            return make_batch(self.model, z, logits, torch.from_numpy(self.codes[:, positions]))

    def use_weights(self, weights: Tensors) -> None:
        for name, tensor in weights.items():
            self.weights[name].copy_(tensor)

    @contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Inside, the model has the running average of its weights, if one is kept."""
        trained = copy_tensors(self.weights) if self.averaged else {}
        self.use_weights(self.averaged)
        yield
        self.use_weights(trained)

    def state(self) -> dict[str, Tensors]:
        """Gather all that the next epoch depends on."""
        moments = {at: self.optimiser.state.get(one, {}) for at, one in enumerate(self.parameters)}
        return {
            "weights": self.weights,
            "averaged": self.averaged,
            **{name: self._gather_own_state(part) for name, part in self.training_only.items()},
            "scaler": {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()},
            "optimiser": {
                f"{at}.{name}": value for at, kept in moments.items() for name, value in kept.items()
            },
        }

    def restore(self, state: dict[str, Tensors]) -> None:
        self.use_weights(state["weights"])
        for name, average in self.averaged.items():
            average.copy_(state["averaged"][name])
        for name, part in self.training_only.items():
            own, stored = self._gather_own_state(part), state.get(name, {})
            if {key: one.shape for key, one in own.items()} != {
                key: one.shape for key, one in stored.items()
            }:
                raise ResumeError(
                    f"The parameters of {self.settings.method} have changed since this run was stopped. "
                    "Put its code back."
                )
            part.load_state_dict(stored, strict=False)
        if state["scaler"]:
            self.scaler.load_state_dict({name: value.item() for name, value in state["scaler"].items()})
        optimised = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        number = {parameter: at for at, parameter in enumerate(optimised)}
        moments: dict[int, Tensors] = {}
        for key, value in state["optimiser"].items():
            at, name = key.split(".")
            parameter = self.parameters[int(at)]
            # The fused step walks raw memory, so a moment must be laid out like its parameter.
            laid_out = value if name == "step" else torch.empty_like(parameter).copy_(value)
            moments.setdefault(number[parameter], {})[name] = laid_out
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def _gather_own_state(self, part: nn.Module) -> Tensors:
        """Leave out the model's tensors, in case a method holds on to the model."""
        of_model = set(self.model.state_dict(keep_vars=True).values())
        state = part.state_dict(keep_vars=True)
        return {name: tensor.detach() for name, tensor in state.items() if tensor not in of_model}

    def _to_device(self, codes: np.ndarray) -> Tensor:
        return torch.from_numpy(codes).to(self.device)


def copy_tensors(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _lay_out_convolutions(model: nn.Module, layout: torch.memory_format) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=layout)


def _is_plug_in(method: Method) -> bool:
    return not type(method).__module__.startswith("fairdisco_hub.")


def _choose_precision(settings: Settings, launch: Launch, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    return launch.precision or fastest_precision(device)


def _check_finite(steps: list[dict[str, float]], epoch: int) -> None:
    for number, terms in enumerate(steps, 1):
        if broken := [name for name, value in terms.items() if not math.isfinite(value)]:
            raise FairDiscoError(
                f"The loss turned NaN or infinite in epoch {epoch + 1}, step {number}, in "
                f"{', '.join(broken[1:] or broken)}. Lower --lr, --alpha or --beta, or use --precision fp32, "
                "and train again with --overwrite."
            )
