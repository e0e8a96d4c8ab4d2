import pytest
from safetensors.torch import load_file

from fairdisco_hub import train_model

DATA = "synthetic:n=240"
SMALL = {"backbone": "test_resnet", "pretrained": False, "image_size": 32, "epochs": 2, "batch_size": 32}
FLAGS = ["--data", DATA, "--no-pretrained", "--image-size", "32", "--batch-size", "32"]
SMALL_FLAGS = [*FLAGS, "--backbone", "test_resnet", "--epochs", "2"]


def small_run(out, data=DATA, **settings):
    return train_model(data, out, **SMALL | settings)


def weights(run):
    model = run / "model"
    return load_file(model / "model.safetensors") | load_file(model / "fairdisco" / "heads.safetensors")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished FairDisCo run, which tests must leave as it is."""
    out = tmp_path_factory.mktemp("finished")
    small_run(out)
    return out
