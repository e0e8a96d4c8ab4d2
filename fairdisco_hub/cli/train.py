"""`fairdisco train`"""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer
import yaml
from typer import Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import parse_yaml
from fairdisco_hub.progress import STDERR


def _declare(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Settings (the recipe's by default)", show_default=False)


Tracker = Annotated[str | None, Option(help="Also log to tensorboard or wandb.")]
Threads = Annotated[int | None, Option(min=1, help="CPU threads for each process.")]


class SettingFlags(TypedDict, total=False):
    """The settings that `train` and `sweep` both have a flag for."""

    init_from: Annotated[str | None, _declare("Fine-tune one of our models: a folder, a run or a Hub id.")]
    backbone: Annotated[
        str | None, _declare("The network to start from: a timm name, a Hub id, or local-dir:FOLDER.")
    ]
    pretrained: Annotated[
        bool | None, _declare("Start from published weights.", "--pretrained/--no-pretrained")
    ]
    epochs: Annotated[int | None, _declare("Passes over the training split.")]
    image_size: Annotated[int | None, _declare("The input's side, in pixels.")]
    batch_size: Annotated[int | None, _declare("The images in one training step, over all processes.")]
    gradient_accumulation_steps: Annotated[int | None, _declare("The batches that each update averages.")]
    assignments: Annotated[list[str] | None, _declare("Any other setting, as NAME=VALUE.", "--set")]


def gather_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Gather the settings among a command's arguments, and those of its --set."""
    from fairdisco_hub.records.settings import Settings
    from fairdisco_hub.training.settings import check_names

    settings = {name: flags[name] for name in Settings.model_fields if flags.get(name) is not None}
    for assignment in flags.get("assignments") or []:
        name, equals, text = assignment.partition("=")
        name, dot, option = name.strip().replace("-", "_").partition(".")
        check_names([name])
        try:
            value = parse_yaml(text)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise FairDiscoError(
                f"Cannot read --set {assignment}. Write NAME=VALUE, such as weight_decay=0.05."
            )
        if dot and (name != "method_options" or not isinstance(settings.get(name, {}), dict)):
            raise FairDiscoError(
                f"Cannot read --set {assignment}: {name} has no parts here. Write {name}=VALUE, or "
                "method_options.NAME=VALUE for one of the method's own."
            )
        _assign(settings, name, {option: value} if dot else value, assignment)
    return settings


def _assign(settings: dict[str, Any], name: str, value: Any, assignment: str) -> None:
    """Set `name`, unless a flag or another --set gave it another value."""
    earlier = settings.setdefault(name, value)
    if name == "method_options" and isinstance(earlier, dict) and isinstance(value, dict):
        for option, part in value.items():
            _assign(earlier, option, part, assignment)
    elif earlier is not value and earlier != value:
        raise FairDiscoError(
            f"--set {assignment} contradicts {name}={earlier}, which was also given. Give one of them."
        )


def _ask_for_huge_pages() -> None:
    """Spare a CPU's step most of its page faults. torch reads this once, at its first tensor."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def stop_and_say_how_to_go_on(*extra: str) -> typer.Exit:
    from fairdisco_hub.training.launcher import find_launcher

    if launcher := find_launcher():
        command = ["accelerate", "launch", *launcher[0]]
    else:
        is_module = Path(sys.argv[0]).name == "train.py"
        command = ["fairdisco", *(["train"] if is_module else []), *sys.argv[1:]]
    command = [word for word in command if word not in ("--overwrite", *extra)]
    STDERR.print(f"Stopped. Finished epochs are kept. To go on:\n  {shlex.join([*command, *extra])}")
    return typer.Exit(130)


def train(
    data: Annotated[list[str], Option(help=f"{options.DATA_HELP} Repeat it to train on several.")],
    out: Annotated[Path, Option(help="The folder for the run: its model, predictions and figures.")],
    method: Annotated[
        str | None,
        _declare(
            "How to train: fairdisco (the default), base (plain), adjusted (evens out missed cancers "
            "between skin types), and others. A wrong name lists them."
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        _declare(
            "A named set of settings: default, frozen (quick; trains only the last layers), best, paper, "
            "or fine-tune (with --init-from)."
        ),
    ] = None,
    config: Annotated[Path | None, _declare("A YAML or JSON file of settings.")] = None,
    *,
    setting_flags: SettingFlags,
    lr: Annotated[float | None, _declare("The peak learning rate.")] = None,
    alpha: Annotated[float | None, _declare("The weight of FairDisCo's loss that hides skin type.")] = None,
    beta: Annotated[float | None, _declare("The weight of FairDisCo's loss that gathers each class.")] = None,
    seed: Annotated[
        int | None, _declare("The seed of all that is random in training. The split stays.")
    ] = None,
    precision: Annotated[str | None, _declare("The number format: auto, fp32, bf16 or fp16.")] = None,
    compile: Annotated[bool | None, _declare("Use torch.compile.", "--compile")] = None,
    data_flags: options.DataFlags,
    name: Annotated[str | None, Option(help="The entry's name on a leaderboard.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last finished epoch.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in --out.")] = False,
    device: options.Device = None,
    tracker: Tracker = None,
    threads: Threads = None,
    json: options.Json = False,
) -> None:
    """Train one model, and audit it on the test rows, which it never saw."""
    flags = {**locals(), **setting_flags, **data_flags}
    _ask_for_huge_pages()
    from fairdisco_hub.training.settings import check_choices, choose_settings

    chosen = choose_settings(config, gather_settings(flags))
    check_choices(chosen)
    try:
        from fairdisco_hub.cli.summaries import summarise_run
        from fairdisco_hub.training.distributed import leave_processes
        from fairdisco_hub.training.run import train_model

        how = {key: flags[key] for key in ("name", "resume", "overwrite", "device", "tracker", "threads")}
        record = train_model(data, out, **how, **chosen)
    except KeyboardInterrupt:
        raise stop_and_say_how_to_go_on("--resume") from None
    is_main = leave_processes()
    if is_main and json:
        print_json(record.model_dump(mode="json"))
    elif is_main:
        print(summarise_run(record, out))
