import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fairdisco_hub import FairDisCo, FairDiscoError, Method, load_run, register_method
from fairdisco_hub.methods import registry
from tests.training.conftest import DATA, SMALL, SMALL_FLAGS, small_run
from tests.training.test_resume import assert_resumes_exactly

PLUGIN = """
import torch
from fairdisco_hub import Method, register_method

@register_method("mine")
class Mine(Method):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.level = torch.nn.Parameter(torch.ones(()))

    def losses(self, model, batch, progress):
        return super().losses(model, batch, progress) | {"mine": self.level.square()}
"""


@pytest.fixture(autouse=True)
def no_methods_of_other_tests(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def install(folder, monkeypatch, module, source, entry):
    """What pip leaves of a package with one entry point."""
    about = folder / f"{module}-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(f"[fairdisco_hub.methods]\n{entry}\n")
    (folder / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, module, raising=False)


@pytest.mark.parametrize("entry", ["mine = plugin", "mine = plugin:Mine", "anything = plugin"])
def test_an_entry_point_is_found(tmp_path, monkeypatch, entry):
    install(tmp_path, monkeypatch, "plugin", PLUGIN, entry)
    assert registry.method_class("mine").__name__ == "Mine"


def test_another_packages_method_trains_its_parameter_and_its_model_loads_without_it(
    cli, tmp_path, monkeypatch
):
    with monkeypatch.context() as installed:
        install(tmp_path, installed, "plugin", PLUGIN, "mine = plugin")
        assert (
            cli("train", *SMALL_FLAGS, "--method", "mine", "--lr", "0.02", "--out", tmp_path / "run").code
            == 0
        )
    registry._registered.clear()
    first, second = load_run(tmp_path / "run").history["loss_mine"]
    assert second < first < 1
    assert FairDisCo.from_pretrained(tmp_path / "run").spec.method == "mine"
    assert cli("leaderboard", tmp_path / "run", "--out", tmp_path / "board").code == 0


def test_layers_of_a_method_train_and_resume(tmp_path, monkeypatch):
    @register_method("layers")
    class Layers(Method):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.lazy = nn.LazyLinear(3)

        def setup(self, model, train):
            self.model, self.sized = model, nn.Linear(model.head_hidden_size, 3)

        def losses(self, model, batch, progress):
            heads = {"lazy": self.lazy, "sized": self.sized}
            terms = {name: cross_entropy(head(batch.z), batch.labels) for name, head in heads.items()}
            return terms | (super().losses(model, batch, progress) if progress > 0.5 else {})

    assert_resumes_exactly(tmp_path, monkeypatch, {"method": "layers"})
    assert load_run(tmp_path / "broken").history["loss_diagnosis"].isna().tolist() == [True, False, False]


def test_a_parameter_made_too_late_and_a_term_that_is_no_number_are_refused(tmp_path):
    @register_method("late")
    class Late(Method):
        def losses(self, model, batch, progress):
            self.extra = nn.Parameter(torch.ones(()))
            return super().losses(model, batch, progress)

    @register_method("wide")
    class Wide(Method):
        def losses(self, model, batch, progress):
            return {"wide": batch.logits}

    for name, message in {"late": "made extra during training", "wide": "'wide'.* one number"}.items():
        with pytest.raises(FairDiscoError, match=message):
            small_run(tmp_path / name, method=name)


def test_registering_and_loading_mistakes_name_their_cause(tmp_path, monkeypatch):
    for name, kind, message in [
        ("base", Method, "built in"),
        ("a b", Method, "no name"),
        ("x", dict, "subclass"),
    ]:
        with pytest.raises(FairDiscoError, match=message):
            register_method(name)(kind)
    install(tmp_path, monkeypatch, "broken", "import nowhere", "broken = broken")
    with pytest.raises(FairDiscoError, match=r"did not load.*nowhere"):
        registry.check_method("broken")
    with pytest.raises(FairDiscoError, match="Did you mean 'adjusted'"):
        registry.check_method("adjustd")


def test_a_mistyped_method_is_refused_before_torch_is_imported():
    code = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
        "from fairdisco_hub.cli.app import main\n"
        "main('train --data synthetic --out nowhere --method fairdisko'.split())"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "False\n") and "'fairdisco'" in result.stderr


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/how-to/add-a-method.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code.replace('"DATA"', repr(DATA)).replace("method=", f"**{SMALL}, method="), names)
    history = names["run"].history
    assert list(history["loss"]) == pytest.approx(list(history.eval("loss_diagnosis + 0.5 * loss_centres")))
