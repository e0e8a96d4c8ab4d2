"""A program written against a release still runs: its names, arguments and flags are all there."""

import inspect
import json
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from typing import get_args

import pytest
import typer

import fairdisco_hub
from fairdisco_hub.cli.app import app

SURFACE = json.loads((Path(__file__).with_name("872c28b") / "surface.json").read_text())


def test_the_names_are_public():
    assert set(SURFACE["names"]) <= set(fairdisco_hub.__all__)
    assert all(callable(getattr(fairdisco_hub, name)) for name in fairdisco_hub.__all__)


@pytest.mark.parametrize("name", SURFACE["functions"])
def test_arguments_keep_their_names(name):
    now = inspect.signature(attrgetter(name)(fairdisco_hub)).parameters
    assert {released["name"] for released in SURFACE["functions"][name]} <= set(now)


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_commands_keep_their_flags_and_ask_for_no_more(command):
    now = [
        [one.required, *one.opts, *one.secondary_opts]
        for one in typer.main.get_command(app).commands[command].params
    ]

    def flags(parameters):
        return {name for _, *names in parameters for name in names if name.startswith("-")}

    def arguments(parameters):
        return sum(not name.startswith("-") for _, name, *_ in parameters)

    released = SURFACE["commands"][command]
    assert flags(released) <= flags(now)
    assert arguments(released) <= arguments(now)
    assert flags(one for one in now if one[0]) <= flags(one for one in released if one[0])


FUNCTIONS_OF_COMMANDS = {
    "train": "train_model",
    "predict": "FairDisCo.assess",
    "threshold": "choose_threshold",
    "audit": "audit",
    "compare": "compare",
    "sweep": "run_sweep",
    "benchmark": "run_benchmark",
    "leaderboard": "build_leaderboard",
    "publish": "publish_model",
    "export": "export_model",
    "app": "build_app",
}


@pytest.mark.parametrize(("command", "name"), FUNCTIONS_OF_COMMANDS.items())
def test_a_function_has_its_commands_defaults(command, name):
    arguments = inspect.signature(attrgetter(name)(fairdisco_hub)).parameters
    flags = typer.main.get_command(app).commands[command].params
    # A flag that defaults to None is not passed on, so the function's default holds.
    stated = {
        flag.name: flag.default for flag in flags if flag.name in arguments and flag.default is not None
    }
    assert stated == {name: arguments[name].default for name in stated}


@pytest.mark.parametrize("name", FUNCTIONS_OF_COMMANDS.values())
def test_the_class_of_a_result_is_public(name):
    returned = inspect.signature(attrgetter(name)(fairdisco_hub)).return_annotation
    for kind in (returned, *get_args(returned)):
        if getattr(kind, "__module__", "").startswith("fairdisco_hub"):
            assert getattr(fairdisco_hub, kind.__name__) is kind


def test_importing_the_package_loads_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, fairdisco_hub; assert 'torch' not in sys.modules"], check=True
    )


def test_our_models_are_in_timms_registry_when_our_own_module_imports_timm_first():
    code = "import fairdisco_hub.models.storage, timm; assert timm.is_model('fairdisco_resnet18')"
    subprocess.run([sys.executable, "-c", code], check=True)
