"""Try settings on the validation split. The test split is never scored.

    python benchmark/studies/tune.py DATA "{recipe: frozen, alpha: 1}" "{recipe: frozen, alpha: 10}"

Each line gives the mean over the folds and seeds, at the epoch that a run would keep.
"""

import argparse
from typing import Any

import numpy as np
from accelerate import Accelerator

from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.files import parse_yaml
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.training.building import build_encoder, load_parent
from fairdisco_hub.training.fitting import choose_selection_split, finalise, fit, measure_held_out
from fairdisco_hub.training.launcher import Launch
from fairdisco_hub.training.loop import Trainer
from fairdisco_hub.training.run_folder import ResumeState
from fairdisco_hub.training.settings import resolve


def try_settings(data: list[str], chosen: dict[str, Any], with_probe: bool) -> list[float | None]:
    parent, chosen = load_parent(chosen)
    settings, accelerator = resolve(chosen), Accelerator()
    prepared = prepare_several(data, settings, Framing(settings.image_size, settings.whole_frame))
    if choose_selection_split(prepared) != "validation":
        raise SystemExit(f"{settings.protocol} has no validation split to tune on.")
    encoder = build_encoder(settings, prepared, accelerator.device, parent)
    trainer = Trainer(accelerator, encoder, prepared, Launch())
    fit(trainer, ResumeState())
    probe, validation = finalise(trainer), trainer.positions("validation")
    scored = trainer.score(validation, trainer.precision)
    row = measure_held_out("", scored, trainer.data_groups[validation], prepared.classes)
    read = probe(scored, validation) if with_probe else None
    return [row["_balanced_accuracy"], row["_accuracy"], *([read.linear, read.nonlinear] if read else [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("settings", nargs="+", type=parse_yaml)
    parser.add_argument("--also", action="append", default=[], help="another dataset to train on")
    parser.add_argument("--folds", nargs="+", type=int, default=[0])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--no-probe", action="store_true")
    asked = parser.parse_args()
    print("balanced  accuracy  linear probe  non-linear probe  settings")
    for chosen in asked.settings:
        trials = [
            try_settings([asked.data, *asked.also], chosen | {"fold": fold, "seed": seed}, not asked.no_probe)
            for fold in asked.folds
            for seed in asked.seeds
        ]
        print(
            *(f"{value:.3f}" for value in np.array(trials, np.float64).mean(0)), chosen, sep="  ", flush=True
        )


if __name__ == "__main__":
    main()
