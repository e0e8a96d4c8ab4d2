"""Try settings on the validation split. The test split is never scored.

    python benchmark/studies/tune.py DATA "{recipe: frozen, alpha: 1}" "{recipe: frozen, alpha: 10}"

Each line gives the mean over the folds and seeds, at the epoch that a run would keep.
"""

import argparse
from typing import Any

import numpy as np
import yaml
from accelerate import Accelerator

from fairdisco_hub.auditing.probe import probe
from fairdisco_hub.data.prepare import prepare
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.training.history import held_out_figures
from fairdisco_hub.training.loop import Trainer, copied
from fairdisco_hub.training.run import build_encoder
from fairdisco_hub.training.settings import resolve


def trial(data: str, chosen: dict[str, Any], with_probe: bool) -> list[float]:
    settings, accelerator = resolve(chosen), Accelerator()
    prepared = prepare(data, settings, Framing(settings.image_size))
    trainer = Trainer(accelerator, build_encoder(settings, prepared, accelerator.device), prepared)
    validation = trainer.positions("validation")

    def figures(scored: Batch) -> list[float]:
        row = held_out_figures("", scored, trainer.dataset_groups[validation], prepared.classes)
        return [row["_balanced_accuracy"], row["_accuracy"]]

    best, kept = -1.0, {}
    for epoch in range(settings.epochs):
        trainer.train_epoch(epoch, lambda _: None)
        with trainer.averaged_weights():
            balanced = figures(trainer.score(validation, trainer.precision))[0]
            if balanced > best or settings.keep == "last":
                best, kept = balanced, copied(trainer.weights)
    trainer.use_weights(kept)
    if not (with_probe or trainer.method.refits_classifier):
        return figures(trainer.score(validation, trainer.precision))
    train = trainer.score(trainer.train_rows, trainer.precision)
    as_classified = trainer.method.finish(trainer.model.get_classifier(), train)
    held_out = trainer.score(validation, trainer.precision)
    sides = [(as_classified(side.z), side.labels, side.groups) for side in (train, held_out)]
    read = probe(*(tensor.numpy() for side in sides for tensor in side), seed=settings.seed)
    return [*figures(held_out), read.linear, read.nonlinear]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("settings", nargs="+", type=yaml.safe_load)
    parser.add_argument("--folds", nargs="+", type=int, default=[0])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--no-probe", action="store_true")
    arguments = parser.parse_args()
    print("balanced  accuracy  linear probe  non-linear probe  settings")
    for chosen in arguments.settings:
        trials = [
            trial(arguments.data, chosen | {"fold": fold, "seed": seed}, not arguments.no_probe)
            for fold in arguments.folds
            for seed in arguments.seeds
        ]
        print(*(f"{value:.3f}" for value in np.mean(trials, axis=0)), chosen, sep="  ", flush=True)


if __name__ == "__main__":
    main()
