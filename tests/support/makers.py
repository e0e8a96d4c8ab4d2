"""Made-up results and tiny checkpoints."""

import json

import numpy as np
import pandas as pd

from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.outcomes import write_outcomes
from fairdisco_hub.records.result import ModelInfo, Overlap, Probe, Record, TrainingInfo, write_record
from fairdisco_hub.reports.api import audit

DATA = "synthetic:n=300"
CLASSES = ["benign", "malignant", "non-neoplastic"]
GROUPS = list("123456")
PER_CELL = 10
MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"


def write_result(
    folder,
    name,
    right=8,
    *,
    fold=0,
    seed=0,
    data=(),
    training=(),
    model=(),
    classes=CLASSES,
    groups=GROUPS,
    scored=True,
    copies=1,
    **fields,
):
    """A record with 10 images of each class in each group, and `right` of them correct.

    `right` is one number, or one a group. A wrong image gets the next class. A group of None is unknown.
    `copies` multiplies every count: it takes two for a band to have the 30 cases that a rank needs.
    """
    cells = pd.MultiIndex.from_product([range(len(classes)), range(len(groups)), range(PER_CELL * copies)])
    truth, group, k = cells.to_frame().to_numpy().T
    rows = pd.DataFrame({"label": np.array(classes)[truth], "group": np.array(groups, object)[group]})
    rows["id"] = [f"{fold}-{i:05}" for i in range(len(rows))]
    k = k % PER_CELL
    codes = np.where(k < np.broadcast_to(right, len(groups))[group], truth, (truth + 1) % len(classes))
    predictions, groups = [classes[code] for code in codes], [group for group in groups if group]
    probabilities = 0.3 / len(classes) + 0.7 * np.eye(len(classes))[codes]
    report = audit(
        labels=rows["label"],
        predictions=predictions,
        groups=rows["group"],
        probabilities=probabilities,
        classes=classes,
    )
    positive = report.audit.positive
    scores = probabilities[:, classes.index(positive)] if scored and positive else None
    info = {
        "name": "Fitzpatrick17k",
        "licence": "cc-by-nc-sa-3.0",
        "credit": "Made up for a test.",
        "partial": True,
        "protocol": "in-domain",
        "fold": fold,
        "classes": classes,
        "groups": groups,
        "sizes": {"train": len(rows) * 7 // 2, "validation": len(rows) // 2, "test": len(rows)},
        "table_rows": len(rows) * 15,
        "digest": f"data {fold}",
        "test_digest": f"test{fold}",
        "pool_digest": None if fold is None else "pool",
    }
    trained = {
        "seed": seed,
        "recipe": "default",
        "command": f"fairdisco train --data DATA --out RUN --seed {seed}",
        "selected_on": "validation",
        "kept_epoch": 1,
        "augmentation": True,
        "precision": "fp32",
        "device": "cpu",
        "processes": 1,
        "seconds": 1,
        "images_per_second": 1,
    }
    path = folder / f"{len(list(folder.glob('*.json')))}.json"
    weights = {
        "method": "base",
        "backbone": "resnet18",
        "parameters": 11_000_000,
        "weights_digest": path.stem,
    }
    parts = {
        "kind": "training",
        "name": name,
        "model": ModelInfo(**weights | dict(model)),
        "data": DataInfo(**info | dict(data)),
        "training": TrainingInfo(**trained | dict(training)),
        "settings": {"seed": seed, "fold": fold, "lr": 0.001},
        "probe": Probe(linear=0.3 + seed / 10, nonlinear=0.4, chance=1 / 6),
        "audit": report.audit,
        "versions": {"fairdisco-hub": "0"},
    }
    write_outcomes(path, rows, predictions, classes, groups, scores)
    write_record(Record(**parts | fields), path)
    return path


def write_three_datasets(folder, copies=1):
    """Two models, each tested on its own dataset, on the other's, and at a clinic with no dark skin."""
    tones = {"name": "MILK10k", "scale": "milk10k", "attribute": "skin tone", "partial": False}
    tones |= {"test_digest": "tones", "pool_digest": None, "url": "https://example.org/tones"}
    clinic = {"name": "Clinic", "partial": False, "test_digest": "clinic", "unknown_groups_kept": 20}
    tests = {
        "Fitzpatrick17k": {"data": {}},
        "MILK10k": {"data": tones, "groups": list("012345")},
        "Clinic": {"data": clinic, "groups": [*"1234", None], "classes": CLASSES[:2]},
    }
    models = {
        "textbook": ("Fitzpatrick17k", [[10, 10, 9, 9, 8, 8], 5, 6]),
        "close-up": ("MILK10k", [7, [6, 6, 9, 9, 9, 9], 9]),
    }
    for name, (own, rights) in models.items():
        for (dataset, test), right in zip(tests.items(), rights, strict=True):
            if dataset != own:
                test = test | {"kind": "benchmark", "fold": None, "overlap": Overlap(images=0), "probe": None}
                test |= {"data": test["data"] | {"protocol": "all"}, "settings": {"trained_on": own}}
            test = test | {"data": test["data"] | {"public": dataset != "Clinic"}}
            write_result(folder, name, right, model={"weights_digest": name}, copies=copies, **test)
    return folder


def timm_checkpoint(folder, labels=CLASSES, architecture="test_resnet", **preprocessing):
    """Saved by timm's own writer."""
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    overlay = {"input_size": (3, 40, 40), "interpolation": "bicubic", "crop_pct": 0.9} | preprocessing
    net = timm.create_model(architecture, num_classes=len(labels), pretrained_cfg_overlay=overlay)
    with torch.no_grad():
        net.get_classifier().weight.normal_(std=3)  # So that a slip in preprocessing shows.
    save_for_hf(net, folder, model_config={"label_names": list(labels)}, safe_serialization=True)
    return folder


def transformers_checkpoint(folder, labels=CLASSES, kind="resnet"):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels))}
    if kind == "resnet":
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **names)
        processor = hf.ConvNextImageProcessor(size={"shortest_edge": 36}, crop_pct=0.875)
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = hf.ViTConfig(image_size=32, patch_size=8, initializer_range=0.3, **sizes, **names)
        processor = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    hf.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def photo_folder(folder, seed, count=60, size=96, suffix="jpg"):
    """A user's own dataset of smooth random pictures, named 0.jpg, 1.jpg and so on."""
    from PIL import Image

    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for index in range(count):
        coarse = Image.fromarray(random.integers(0, 256, (12, 12, 3), dtype=np.uint8))
        picture = coarse.resize((96, 96), Image.Resampling.BICUBIC).resize((size, size))
        picture.save(folder / f"{index}.{suffix}")
    rows = [(f"{i}.{suffix}", CLASSES[i % 3], GROUPS[i // 3 % 2]) for i in range(count)]
    pd.DataFrame(rows, columns=["image", "label", "skin_type"]).to_csv(folder / "table.csv", index=False)
    return folder
