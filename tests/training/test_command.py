import shlex
from types import SimpleNamespace

import pytest

from fairdisco_hub.training import run
from fairdisco_hub.training.settings import RECIPES, resolve, spell_command

CHOICES = [
    {},
    {"epochs": 20, "gradient_accumulation_steps": 4},
    {"epochs": 15, "method": "groh", "backbone": "resnet18.a1_in1k", "neck_width": 512},
    # The plain defaults, each of which some recipe changes.
    {"lr": 1e-3, "schedule": "cosine", "trainable_blocks": None, "feature_dropout": 0, "calibrate": False},
    {"method": "fairdisco-adjusted", "method_options": {"temperature": 1e-5, "confuse_head": False}},
    {"pretrained": False, "keep_unknown_groups": True, "weight_decay": 1e-5, "init_from": "owner/name"},
    {"group_column": ["skin type", "sex"], "class_map": {"no": "benign", "a b": "malignant"}, "fold": 3},
]


class Asked(Exception):
    pass


@pytest.mark.parametrize("dataset", ["DDI", "Fitzpatrick17k"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_recorded_command_gives_the_recorded_settings(cli, monkeypatch, recipe, dataset):
    asked = SimpleNamespace()

    def train_model(data, out, *, name, resume, overwrite, device, tracker, threads, **settings):
        asked.settings = settings
        raise Asked

    monkeypatch.setattr(run, "train_model", train_model)
    for chosen in CHOICES:
        settings = resolve(chosen | {"recipe": recipe}, dataset)
        with pytest.raises(Asked):
            cli(*shlex.split(spell_command(settings, ["anything"], dataset))[1:])
        assert resolve(asked.settings, dataset) == settings
