"""Run as a script: prints what stock timm and transformers make of each model folder, without our package."""

import json
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from transformers import pipeline


def through_timm(folder, images):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        rows = model(torch.stack([transform(image) for image in images])).softmax(dim=1).tolist()
    return [dict(zip(model.pretrained_cfg["label_names"], row, strict=True)) for row in rows]


def through_transformers(folder, images):
    answers = pipeline("image-classification", model=folder)(images)
    return [{item["label"]: item["score"] for item in answer} for answer in answers]


def attempt(loader, folder, images):
    try:
        return loader(folder, images)
    except Exception as error:
        return f"refused: {error}"


if __name__ == "__main__":
    pictures, *folders = sys.argv[1:]
    images = [Image.open(path).convert("RGB") for path in sorted(Path(pictures).iterdir())]
    loaders = (through_timm, through_transformers)
    answers = [[attempt(loader, folder, images) for loader in loaders] for folder in folders]
    assert "fairdisco_hub" not in sys.modules
    print(json.dumps(answers))
