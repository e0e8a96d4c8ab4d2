"""A program written against a release still runs: its names, arguments and flags are all there."""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import fairdisco_hub
from fairdisco_hub.cli.app import app

SURFACE = json.loads((Path(__file__).with_name("c007734") / "surface.json").read_text())


def test_the_names_are_public():
    assert set(SURFACE["names"]) <= set(fairdisco_hub.__all__)
    assert all(callable(getattr(fairdisco_hub, name)) for name in fairdisco_hub.__all__)


@pytest.mark.parametrize("name", SURFACE["functions"])
def test_arguments_keep_their_names_places_and_defaults(name):
    now = dict(inspect.signature(attrgetter(name)(fairdisco_hub)).parameters)
    places = list(now)
    for place, released in enumerate(SURFACE["functions"][name]):
        parameter = now.pop(released["name"])
        assert parameter.kind.name == released["kind"]
        if released["kind"] == "POSITIONAL_OR_KEYWORD":
            assert places[place] == released["name"]
        if "default" in released:
            assert json.loads(json.dumps(parameter.default)) == released["default"]
    for added in now.values():
        assert added.default is not added.empty or added.kind is added.VAR_KEYWORD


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
