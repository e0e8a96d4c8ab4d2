"""Does the fast path cost accuracy? Short runs of our trainer and of the plain loop, on the same split.

    python benchmark/speed/accuracy.py DATA

Both keep their last epoch, and both are scored on fold 0's test split.
"""

import argparse
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import plain
import torch
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from torch.utils.data import DataLoader

from fairdisco_hub import FairDisCo, train_model
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.models.precision import choose_device
from fairdisco_hub.training.optimiser import learning_rate
from fairdisco_hub.training.settings import resolve


def run_plain_loop(data: str, chosen: dict[str, Any]) -> list[float]:
    settings = resolve(chosen)
    prepared = prepare(data, settings)
    train, test = (plain.Photographs(prepared, split, settings.image_size) for split in ("train", "test"))
    torch.manual_seed(settings.seed)
    model = FairDisCo(settings.backbone, pretrained=True, label_names=prepared.classes).to(choose_device())
    steps = -(-len(train) // plain.BATCH)
    optimiser = torch.optim.Adam(model.parameters(), lr=1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: learning_rate(settings, step, steps))
    for _ in plain.take_steps(model, optimiser, plain.make_loader(train, settings.epochs * steps)):
        schedule.step()
    model.eval()
    with torch.no_grad():
        logits = [model(images.to(model.device)).cpu() for images, _, _ in DataLoader(test, plain.BATCH)]
    return [
        score(test.labels, torch.cat(logits).argmax(1)) for score in (accuracy_score, balanced_accuracy_score)
    ]


def run_our_trainer(data: str, chosen: dict[str, Any]) -> Sequence[float | None]:
    with tempfile.TemporaryDirectory() as out:
        metrics = train_model(data, out, **chosen).audit.metrics
    return [metrics["accuracy"].value, metrics["balanced_accuracy"].value]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--image-size", type=int, default=56)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    chosen = {"image_size": arguments.image_size, "epochs": arguments.epochs, "keep": "last", **plain.ROWS}
    scores = {}
    print("accuracy, balanced accuracy")
    for name, run in [("ours", run_our_trainer), ("plain", run_plain_loop)]:
        scores[name] = np.array([run(arguments.data, chosen | {"seed": seed}) for seed in range(3)])
        print(
            name, "by seed", scores[name].round(3).tolist(), "mean", scores[name].mean(0).round(3), flush=True
        )
    low, high = stats.ttest_ind(scores["ours"], scores["plain"]).confidence_interval()
    print("ours - plain, 95% interval over seeds: from", low.round(3), "to", high.round(3))


if __name__ == "__main__":
    main()
