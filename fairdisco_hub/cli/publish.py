"""`fairdisco publish` and `fairdisco export`"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json


def publish(
    model: Annotated[str, Argument(help="A run, or a model's folder.")],
    repo: Annotated[str, Argument(help="The Hub repository, as owner/name.")],
    public: Annotated[
        bool, Option("--public", help="Make a new repository public, or publish to one that is.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another model there, or edits made to its card on the Hub.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the files, check the repository, and send nothing.")
    ] = False,
    space: Annotated[
        bool, Option("--space", help="Also upload the app with this model, as a Space of the same name.")
    ] = False,
    licence: Annotated[
        str | None,
        Option("--licence", "--license", help="Its id, where the weights' sources do not settle it."),
    ] = None,
    hashes: Annotated[
        bool | None,
        Option(help="Send the training images' hashes. By default, only if all the data is public."),
    ] = None,
    hub_benchmark: Annotated[
        str | None,
        Option(help="A Hub benchmark dataset that the model was tested on, for that dataset's leaderboard."),
    ] = None,
    hub_task: Annotated[str | None, Option(help="That benchmark's task; 'default' unless given.")] = None,
    hub_metric: Annotated[
        str | None, Option(help="The metric that it ranks by; balanced_accuracy unless given.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Put a model on the Hugging Face Hub with its card, and check that it loads back."""
    from fairdisco_hub.publishing.hub import publish_model

    sent = publish_model(
        model,
        repo,
        public=public,
        overwrite=overwrite,
        dry_run=dry_run,
        space=space,
        licence=licence,
        hashes=hashes,
        hub_benchmark=hub_benchmark,
        hub_task=hub_task,
        hub_metric=hub_metric,
        ask_licence=partial(typer.prompt, err=True) if sys.stdin.isatty() else None,
    )
    if json:
        result = {"repo": repo, "dry_run": dry_run, "files": sent.files, "unchecked": sent.unchecked}
        if sent.commit:
            result |= {**vars(sent.commit), "logit_difference": sent.logit_difference}
        if space:
            result["space"] = {"files": sent.space_files, "url": sent.space_url}
        print_json(result)
        return
    for name, size in sent.files.items():
        print(f"{size:>13,} bytes  {name}")
    if sent.commit:
        print(f"Published {sent.commit.url} ({'private' if sent.commit.private else 'public'}).")
        print(f"Loaded back from the Hub, its logits differ by at most {sent.logit_difference:.1g}.")
    else:
        finding = sent.unchecked or f"Nothing on the Hub stands in the way of {repo}."
        print(f"Nothing was sent. {finding} A new repository would be {'public' if public else 'private'}.")
    if sent.space_url:
        print(f"Published the Space {sent.space_url}. It starts once the Hub has built it.")
    elif space:
        print(
            f"Its Space would get {len(sent.space_files)} files: the model, the app and this package's code."
        )


def export(
    model: Annotated[str, Argument(help="fairdisco-skin, a run, a model's folder or a Hub id.")],
    out: Annotated[Path, Option(help="The file to write, such as model.onnx.")],
    precision: Annotated[
        str, Option(help="fp32; fp16, half the size, for a GPU; or int8, a quarter of the size, for a CPU.")
    ] = "fp32",
    data: Annotated[
        list[str] | None,
        Option(
            help="Count the verdicts that change on this dataset's validation photographs, and refuse over "
            "5% in any band of skin types. May be repeated."
        ),
    ] = None,
    revision: options.Revision = None,
    *,
    data_flags: options.DataFlags,
    json: options.Json = False,
) -> None:
    """Write a model as one ONNX file, which predicts without PyTorch, and check that its answers agree."""
    from fairdisco_hub.publishing.export import export_model
    from fairdisco_hub.reports.table import Count, ReportTable, format_text

    written = export_model(model, out, precision=precision, data=data, revision=revision, **data_flags)
    size = written.path.stat().st_size
    if json:
        result = {"path": str(written.path), "bytes": size, "probability_difference": written.difference}
        print_json(result | {"precision": precision, "verdicts": list(map(vars, written.verdicts))})
        return
    summary = (
        f"Wrote {written.path} ({size / 1e6:,.1f} MB, {precision}).\n"
        f"On test pictures, its probabilities differed from PyTorch's by {written.difference:.1g} at most."
    )
    changes = ReportTable(
        "Verdicts that differ from PyTorch's",
        ["Dataset", "Band", "Changed", "No longer flagged"],
        [
            [one.dataset, one.band, Count(one.changed, one.photographs), one.no_longer_flagged]
            for one in written.verdicts
        ],
    )
    print(format_text([summary, changes]))
