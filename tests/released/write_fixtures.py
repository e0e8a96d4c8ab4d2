"""Write one small example of every stored format, from synthetic pictures.

Run it with a release on the path, once, and never edit what it wrote:

    PYTHONPATH=RELEASE python tests/released/write_fixtures.py tests/released/COMMIT
"""

import inspect
import io
import json
import shutil
import sys
import tempfile
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import fairdisco_hub
from fairdisco_hub.cli.app import app
from fairdisco_hub.data.sources.synthetic import CLASSES, draw
from fairdisco_hub.training.run_folder import RunFolder

SMALL = {"backbone": "test_efficientnet", "pretrained": False, "image_size": 32, "batch_size": 16}
FINISHED = SMALL | {"method": "fairdisco", "epochs": 12, "half_weights": True, "precision": "fp32"}
STOPPED = SMALL | {"method": "groupdro", "epochs": 2, "weight_decay": 0.01, "precision": "fp32"}
SUITE = """format: 1
methods: [base, fairdisco]
protocols: [in-domain, out-domain-a]
folds: [0, 1]
seeds: [0, 1]
label: small
settings: {image_size: 32, epochs: 1}
method_settings: {fairdisco: {beta: 0.5}}
vary:
  - {lr: [0.0003, 0.001]}
"""
ENTRY = f'hub_id: owner/name\nrevision: "{"0123456789" * 4}"\nname: A model\nlabel_map:\n  mel: malignant\n'


def write_data(path):
    """The pictures are stored, since another Pillow may encode them to other bytes.

    Some rows have no skin type, some pictures are there twice, and `MRN` joins rows: all of which a later
    release may split otherwise.
    """
    lines = ["image,label,skin_type,MRN"]
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(144):
            label, skin_type = number % 3, number // 6 % 6 + 1
            picture = draw(np.random.default_rng(number % 108), label, skin_type).resize((36, 36))
            with archive.open(f"{number}.jpg", "w") as file:
                picture.save(file, "JPEG", quality=80)
            lines.append(f"{number}.jpg,{CLASSES[label]},{skin_type if number % 13 else ''},p{number // 2}")
        archive.writestr("table.csv", "\n".join(lines) + "\n")


def stop_after_one_epoch(data, out):
    save = RunFolder.save

    def save_and_stop(folder, state):
        save(folder, state)
        raise KeyboardInterrupt

    RunFolder.save = save_and_stop
    try:
        fairdisco_hub.train_model(data, out, **STOPPED)
    except KeyboardInterrupt:
        RunFolder.save = save


def board(results):
    with tempfile.TemporaryDirectory() as site, redirect_stdout(io.StringIO()) as printed:
        app(["leaderboard", str(results), "--out", site, "--json"], standalone_mode=False)
    return json.loads(printed.getvalue())["boards"]


def parameters(function):
    return [
        {"name": one.name, "kind": one.kind.name}
        | ({} if one.default is one.empty else {"default": one.default})
        for one in inspect.signature(function).parameters.values()
    ]


def surface():
    model = fairdisco_hub.FairDisCo
    methods = ["predict", "from_pretrained", "save_pretrained", "push_to_hub", "forward", "forward_features"]
    methods += ["assess", "embed", "explain"]
    methods += ["forward_head", "get_classifier", "reset_classifier", "probabilities", "weights_digest"]
    functions = {name: getattr(fairdisco_hub, name) for name in fairdisco_hub.__all__ if name[0].islower()}
    functions |= {f"FairDisCo.{name}": getattr(model, name) for name in ["__init__", *methods]}
    return {
        "names": fairdisco_hub.__all__,
        "functions": {name: parameters(function) for name, function in functions.items()},
        "commands": {
            name: [[one.required, *one.opts, *one.secondary_opts] for one in command.params]
            for name, command in typer.main.get_command(app).commands.items()
        },
    }


def main(out):
    out.mkdir()
    data = out / "synthetic.zip"
    write_data(data)
    fairdisco_hub.train_model(data, out / "run", **FINISHED)
    stop_after_one_epoch(data, out / "stopped")
    unbroken = fairdisco_hub.train_model(data, out / "unbroken", **STOPPED)
    shutil.copy(out / "unbroken/history.csv", out / "unbroken-history.csv")
    shutil.copy(out / "unbroken/predictions.csv", out / "unbroken-predictions.csv")
    shutil.rmtree(out / "unbroken")
    assert unbroken.training
    fairdisco_hub.run_benchmark(out / "run", data=data, out=out / "benchmark", protocol="all")
    (table,) = (out / "benchmark").glob("*.csv")
    fairdisco_hub.choose_threshold(out / "run", data, 0.8)
    fairdisco_hub.run_benchmark(
        out / "run", data=data, out=out / "tested", threshold="stored", add_to_card=True
    )
    fairdisco_hub.export_model(out / "run", out / "model.onnx")
    with zipfile.ZipFile(data) as archive:
        pictures = [Image.open(archive.open(f"{number}.jpg")) for number in range(12)]
        assessed = fairdisco_hub.OnnxModel(out / "model.onnx").assess(pictures)
    documents = {"audit": fairdisco_hub.audit(table).to_dict(), "surface": surface(), "assessed": assessed}
    documents["board"] = board(out / "tested")
    for name, document in documents.items():
        (out / f"{name}.json").write_text(json.dumps(document, separators=(",", ":")) + "\n")
    (out / "suite.yaml").write_text(SUITE)
    (out / "entry.yaml").write_text(ENTRY)
    for unneeded in [*out.rglob(".lock"), *out.rglob("history.png")]:
        unneeded.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
