"""A program written against a release still runs: its names, arguments and flags are all there."""

import inspect
import json
from operator import attrgetter
from pathlib import Path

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
