"""`fairdisco train`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml
from typer import Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.progress import STDERR


def _setting(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Settings (the recipe's by default)", show_default=False)


Backbone = Annotated[str | None, _setting("Any timm name, or facebook/dinov2-small.")]
Pretrained = Annotated[bool | None, _setting("Start from published weights.", "--pretrained/--no-pretrained")]
Epochs = Annotated[int | None, _setting("Passes over the training split.")]
ImageSize = Annotated[int | None, _setting("The input's side, in pixels.")]
BatchSize = Annotated[int | None, _setting("Images a step, over all processes.")]
Assignments = Annotated[list[str] | None, _setting("Any other setting, as NAME=VALUE.", "--set")]
Tracker = Annotated[str | None, Option(help="Also log to tensorboard or wandb.")]
Threads = Annotated[int | None, Option(min=1, help="CPU threads for each process.")]


def given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """The settings among a command's arguments, and those of its --set."""
    from fairdisco_hub.records.settings import Settings
    from fairdisco_hub.training.settings import check_names

    settings = {name: flags[name] for name in Settings.model_fields if flags.get(name) is not None}
    for assignment in flags["assignments"] or []:
        name, equals, text = assignment.partition("=")
        name, _, option = name.strip().replace("-", "_").partition(".")
        check_names([name])
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise FairDiscoError(
                f"Cannot read --set {assignment}. Write NAME=VALUE, such as weight_decay=0.05."
            )
        settings[name] = {**settings.get(name, {}), option: value} if option else value
    return settings


def stop_and_say_how_to_go_on(*extra: str) -> typer.Exit:
    arguments = [word for word in sys.argv[1:] if word not in ("--overwrite", *extra)]
    launched = Path(sys.argv[0]).name == "train.py"
    program = ["accelerate", "launch", "-m", "fairdisco_hub.train"] if launched else ["fairdisco"]
    STDERR.print(
        f"Stopped. Finished epochs are kept. To go on:\n  {shlex.join([*program, *arguments, *extra])}"
    )
    return typer.Exit(130)


def train(
    data: Annotated[str, Option(help=options.DATA_HELP)],
    out: Annotated[Path, Option(help="The run's folder.")],
    method: Annotated[str | None, _setting("fairdisco (default), base, resm, rewt, atrb, groh, ...")] = None,
    recipe: Annotated[str | None, _setting("default, paper, frozen or best.")] = None,
    config: Annotated[Path | None, _setting("A YAML or JSON file of settings.")] = None,
    backbone: Backbone = None,
    pretrained: Pretrained = None,
    epochs: Epochs = None,
    image_size: ImageSize = None,
    batch_size: BatchSize = None,
    lr: Annotated[float | None, _setting("The peak learning rate.")] = None,
    alpha: Annotated[float | None, _setting("The weight of the confusion loss.")] = None,
    beta: Annotated[float | None, _setting("The weight of the contrastive loss.")] = None,
    seed: Annotated[
        int | None, _setting("Seeds the heads, sampling and augmentation; never the split.")
    ] = None,
    precision: Annotated[str | None, _setting("auto, fp32, bf16 or fp16.")] = None,
    compile: Annotated[bool | None, _setting("Use torch.compile.", "--compile")] = None,
    assignments: Assignments = None,
    protocol: options.Protocol = None,
    fold: options.Fold = None,
    split: options.Split = None,
    classes: options.Classes = None,
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    patient_column: options.PatientColumn = None,
    skip_unreadable: options.SkipUnreadable = None,
    name: Annotated[str | None, Option(help="The entry's name on a leaderboard.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last finished epoch.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in --out.")] = False,
    tracker: Tracker = None,
    threads: Threads = None,
    json: options.Json = False,
) -> None:
    """Train one model, and audit it on the test split."""
    flags = dict(locals())
    try:
        from accelerate import PartialState

        from fairdisco_hub.cli.summaries import run_summary
        from fairdisco_hub.training.run import train_model

        how = {key: flags[key] for key in ("config", "name", "resume", "overwrite", "tracker", "threads")}
        record = train_model(data, out, **how, **given_settings(flags))
    except KeyboardInterrupt:
        raise stop_and_say_how_to_go_on("--resume") from None
    state = PartialState()
    if state.is_main_process and json:
        print_json(record.model_dump(mode="json"))
    elif state.is_main_process:
        print(run_summary(record, out))
    state.destroy_process_group()
