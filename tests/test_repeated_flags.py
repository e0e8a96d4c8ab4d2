"""Nothing that is given twice silently keeps its last value."""

import pytest
import typer

from fairdisco_hub import FairDiscoError, compare
from fairdisco_hub.cli.app import COMMANDS, app
from fairdisco_hub.cli.train import gather_settings
from fairdisco_hub.records.settings import read_class_map
from tests.support.reading import BINARY


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_of_one_value_refuses_two(name):
    command = typer.main.get_command(app).commands[name]
    for flag in command.params:
        if flag.param_type_name != "option" or flag.multiple or not flag.opts:
            continue
        if flag.is_flag and not flag.secondary_opts:
            continue
        first = flag.opts[0]
        words = [first, flag.secondary_opts[0]] if flag.is_flag else [first, "1", f"{first}=2"]
        with pytest.raises(FairDiscoError, match=first):
            command.make_context(name, words)


def test_only_a_contradiction_is_a_mistake(cli, tmp_path):
    BINARY.to_csv(path := tmp_path / "t.csv")
    assert cli("audit", path, *["--label-column", "y_true", "--json"] * 2).code == 0
    refused = cli("audit", path, "--label-column", "y_true", "--label-column", "y_pred")
    assert (refused.code, refused.out) == (2, "")


@pytest.mark.parametrize(
    "flags",
    [
        {"assignments": ["weight_decay=0.1", "weight-decay=0.2"]},
        {"epochs": 3, "assignments": ["epochs=4"]},
        {"assignments": ["method_options.a=1", "method_options={a: 2}"]},
    ],
)
def test_a_setting_has_one_value(flags):
    with pytest.raises(FairDiscoError, match="contradicts"):
        gather_settings(flags)


def test_a_methods_options_add_up():
    flags = {"assignments": ["method_options.a=1", "method_options={b: 2}", "method_options.a=1"]}
    assert gather_settings(flags) == {"method_options": {"a": 1, "b": 2}}


def test_a_label_maps_to_one_class(tmp_path):
    (path := tmp_path / "map.yaml").write_text("bcc: malignant\nno: benign\n")
    assert read_class_map([path, "bcc=malignant"]) == {"bcc": "malignant", "no": "benign"}
    (twice := tmp_path / "twice.yaml").write_text("bcc: malignant\nBCC: benign\n")
    for given in (["a=b", "a=c"], [path, "BCC="], [twice]):
        with pytest.raises(FairDiscoError, match="to both"):
            read_class_map(given)


def test_one_sides_rows_do_not_override_those_of_both():
    with pytest.raises(FairDiscoError, match="--where-a"):
        compare(BINARY, BINARY, where={"fst": 2}, where_a={"fst": 5}, where_b={"fst": 5})
