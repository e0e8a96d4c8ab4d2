"""Do FairDisCo's losses act? On synthetic pictures whose tone predicts the class in training only.

    python benchmark/studies/planted_link.py ["{method: fairdisco, alpha: 10}" ...]

Each line is the mean and standard deviation over three seeds, at the last epoch.
"""

import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml

from fairdisco_hub import FairDisCo, train_model
from fairdisco_hub.cli.demo import DATA, SETTINGS
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions

KEEN_HEAD = {"balance_groups": True, "group_head_rate": 10}
VARIANTS: list[dict[str, Any]] = [
    {"method": "base"},
    {"method": "fairdisco"},
    {"method": "fairdisco", "alpha": 10},
    {"method": "fairdisco", "alpha": 3, "epochs": 40, "method_options": KEEN_HEAD},
    {"method": "erasure"},
]
# Validation shares the training link, so choosing an epoch on it would reward the shortcut.
COMMON: dict[str, Any] = SETTINGS | {"keep": "last", "image_size": 32}


@torch.no_grad()
def measure_tone_share(model: FairDisCo) -> float:
    """Find the share of z's variance within each class that tone explains, on the test split."""
    prepared = prepare(DATA, DataOptions(), model.framing)
    rows = prepared.rows.query("split == 'test'")
    images = model.normalise(model.framing.test_view(torch.from_numpy(prepared.read(rows.index))))
    z = pd.DataFrame(model.forward_head(model.forward_features(images), pre_logits=True).numpy(), rows.index)
    by_class = z.groupby(rows["label"]).transform("mean")
    by_cell = z.groupby([rows["label"], rows["group"]]).transform("mean")
    return float(np.square(by_cell - by_class).sum(axis=None) / np.square(z - by_class).sum(axis=None))


def try_variant(variant: dict[str, Any], seed: int) -> list[float | None]:
    with tempfile.TemporaryDirectory() as out:
        record = train_model(DATA, out, seed=seed, **COMMON | variant)
        share = measure_tone_share(FairDisCo.from_pretrained(out))
    metrics = [record.audit.metrics[name].value for name in ("accuracy", "worst_group_accuracy")]
    assert record.probe
    return [*metrics, record.probe.linear, record.probe.nonlinear, share]


def main() -> None:
    print(f"{DATA}\naccuracy, worst-group accuracy, linear probe, non-linear probe, tone's share of z")
    for variant in [*map(yaml.safe_load, sys.argv[1:])] or VARIANTS:
        runs = np.array([try_variant(variant, seed) for seed in range(3)], dtype=np.float64)
        cells = (f"{mean:.3f} ±{sd:.3f}" for mean, sd in zip(runs.mean(0), runs.std(0, ddof=1), strict=True))
        print(*cells, variant, sep="  ", flush=True)


if __name__ == "__main__":
    main()
