"""A run beside the user's own `Accelerator`, and under each setting of `accelerate launch`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from accelerate.commands.launch import launch_command_parser
from accelerate.state import AcceleratorState, GradientState

from fairdisco_hub import FairDiscoError, train_model
from fairdisco_hub.cli.train import stop_and_say_how_to_go_on
from fairdisco_hub.methods import fairdisco
from fairdisco_hub.training import launcher, loop
from fairdisco_hub.training.launcher import Launch, read_launch
from fairdisco_hub.training.optimiser import may_fuse
from tests.released.test_formats import as_typed
from tests.training.conftest import SMALL_FLAGS, small_run, weights

# No BatchNorm and no loss that compares images, so that only an update's rows matter.
PLAIN = {"backbone": "test_convnext", "method": "base", "precision": "fp32", "lr": 1e-4, "keep": "last"}
PLAIN |= {"epochs": 1}


@pytest.fixture
def launched(monkeypatch, tmp_path):
    """Act as a process that `accelerate launch` started with these flags and variables."""
    monkeypatch.setattr("accelerate.commands.config.default_config_file", str(tmp_path / "default.yaml"))

    def start(flags="", **variables):
        words = [*flags.split(), "-m", "fairdisco_hub.train", "--overwrite"]
        monkeypatch.setattr(launcher, "find_launcher", lambda: (words, tmp_path))
        for name, value in ({"mixed_precision": "no"} | variables).items():
            monkeypatch.setenv(f"ACCELERATE_{name.upper()}", value)

    return start


def test_the_users_own_accelerator_lives_before_and_after_a_run(tmp_path, finished, request):
    request.addfinalizer(lambda: (AcceleratorState._reset_state(True), GradientState._reset_state()))
    theirs = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=3)
    small_run(tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(finished), atol=0, rtol=0)
    assert (theirs.mixed_precision, theirs.gradient_accumulation_steps) == ("bf16", 3)
    layer = theirs.prepare(torch.nn.Linear(1, 1))
    theirs.backward(layer(torch.ones(1)).sum())
    assert layer.bias.grad.item() == pytest.approx(1 / 3, abs=0.01)


def test_accumulated_batches_give_the_weights_of_one_large_batch(tmp_path):
    small_run(tmp_path / "whole", batch_size=32, averaging=0.5, **PLAIN)
    small_run(tmp_path / "parts", batch_size=8, gradient_accumulation_steps=4, averaging=0.5, **PLAIN)
    # Six updates of 1e-4 move a weight by up to 3e-4, so a wrong gradient would show.
    torch.testing.assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=1e-5, rtol=1e-4)


def test_the_launchers_settings_reach_the_run_and_the_contrast_sees_one_batch(
    tmp_path, launched, monkeypatch, caplog
):
    seen, loss = set(), fairdisco.contrastive_loss

    def watched(projections, *rest):
        seen.add((len(projections), torch.get_num_threads()))
        return loss(projections, *rest)

    monkeypatch.setattr(fairdisco, "contrastive_loss", watched)
    monkeypatch.setattr(loop, "fastest_precision", lambda _: "bf16")
    launched("--gradient_accumulation_steps 3 --mixed_precision no --num_cpu_threads_per_process 1")
    with caplog.at_level("INFO", "fairdisco_hub"):
        record = small_run(tmp_path / "run", epochs=1)
    assert seen == {(32, 1)} and "the contrastive one too, see 32 images" in caplog.text
    assert record.training.precision == "fp32"
    assert "--gradient-accumulation-steps 3" in record.training.command


def test_the_launchers_compiler_is_used(tmp_path, launched, monkeypatch):
    asked = []
    monkeypatch.setattr(torch, "compile", lambda function, **options: asked.append(options) or function)
    launched(dynamo_backend="AOT_EAGER", dynamo_use_fullgraph="True")
    small_run(tmp_path / "run", epochs=1)
    assert asked == [{"backend": "aot_eager", "fullgraph": True}]


def test_a_run_of_an_earlier_release_resumes_as_it_began(tmp_path, launched, caplog):
    released = Path(__file__).parents[1] / "released/872c28b"
    run = shutil.copytree(released / "stopped", tmp_path / "run")
    launched("--gradient_accumulation_steps 4")
    record = train_model(released / "synthetic.zip", run, resume=True, **as_typed(released / "stopped"))
    assert (record.resumed_from_epoch, record.settings["gradient_accumulation_steps"]) == (1, 1)
    assert "is 1, which overrides accelerate's 4" in caplog.text


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ("", {}, Launch()),
        ("--mixed_precision bf16", {"mixed_precision": "bf16"}, Launch(precision="bf16")),
        ("--gradient-accumulation-steps=2", {}, Launch(gradient_accumulation_steps=2)),
        ("", {"gradient_accumulation_steps": "5"}, Launch(gradient_accumulation_steps=5)),
        ("--config_file own.yaml", {}, Launch(precision="fp32", processes=4)),
        ("--config_file own.yaml --num_processes 2", {}, Launch(precision="fp32", processes=2)),
    ],
)
def test_what_a_launch_asks_for(tmp_path, launched, flags, variables, expected):
    (tmp_path / "own.yaml").write_text("distributed_type: MULTI_GPU\nmixed_precision: 'no'\nnum_processes: 4")
    launched(flags, **variables)
    assert read_launch() == expected


def test_every_flag_of_the_launcher_is_obeyed_or_refused_by_name(launched):
    known = {one.dest: one for one in launch_command_parser()._actions if one.option_strings}
    del known["help"]
    assert launcher._OBEYED - known.keys() == {"training_script", "training_script_args"}
    for name in known.keys() - launcher._OBEYED:
        action = known[name]
        launched(f"{action.option_strings[0]} {'' if action.nargs == 0 else (action.choices or [1])[0]}")
        with pytest.raises(FairDiscoError, match=f"accelerate's --{name}\\."):
            read_launch()


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ("", {"mixed_precision": "fp8"}, "--mixed_precision fp8"),
        ("", {"use_fsdp": "true"}, "--use_fsdp"),
        ("", {"use_deepspeed": "true"}, "--use_deepspeed"),
        ("", {"dynamo_use_regional_compilation": "True"}, "--dynamo_use_regional_compilation"),
        ("", {"gradient_clipping": "1.0"}, "--gradient_clipping"),
        ("--gradient_accumulation_steps 0", {}, "gradient_accumulation_steps is 0"),
        ("--cpu --num_processes 2", {}, "--num_processes is 2, and it started 1"),
    ],
)
def test_a_refused_launch_writes_nothing(cli, tmp_path, launched, flags, variables, message):
    launched(flags, **variables)
    done = cli("train", *SMALL_FLAGS, "--out", tmp_path / "run")
    assert done.code == 2 and message in " ".join(done.err.split()) and not (tmp_path / "run").exists()


def test_the_way_to_go_on_keeps_the_launchers_flags(launched, capsys):
    launched("--gradient_accumulation_steps 4")
    stop_and_say_how_to_go_on("--resume")
    command = "accelerate launch --gradient_accumulation_steps 4 -m fairdisco_hub.train --resume"
    assert command in capsys.readouterr().err


def test_the_step_that_mps_takes_in_fp16_undoes_the_loss_scale(tmp_path, monkeypatch):
    assert not may_fuse(torch.device("mps"), "fp16") and may_fuse(torch.device("cuda"), "fp16")
    settings = PLAIN | {"backbone": "test_vit", "precision": "fp16", "device": "cpu"}
    small_run(tmp_path / "fused", **settings)
    monkeypatch.setattr(loop, "may_fuse", lambda *_: False)
    small_run(tmp_path / "plain", **settings)
    torch.testing.assert_close(weights(tmp_path / "plain"), weights(tmp_path / "fused"), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_real_launchers_flags_are_found(tmp_path):
    flags = ["--cpu", "--gradient_accumulation_steps", "4", "--dynamo_backend", "eager"]
    command = [Path(sys.executable).with_name("accelerate"), "launch", *flags, "-m", "fairdisco_hub.train"]
    done = subprocess.run(
        [*command, *SMALL_FLAGS, "--out", tmp_path / "run", "--json"],
        env=os.environ | {"HF_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["settings"]["gradient_accumulation_steps"] == 4
