"""`fairdisco publish` and `fairdisco export`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.options import Json
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import require_extra


def publish(
    model: Annotated[str, typer.Argument(help="A run, or a model's folder.")],
    repo: Annotated[str, typer.Argument(help="The Hub repository, as owner/name.")],
    public: Annotated[
        bool, typer.Option("--public", help="Make a new repository public, or publish to one that is.")
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace another model there, or edits made to its card on the Hub."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the files, check the repository, and send nothing.")
    ] = False,
    space: Annotated[
        bool,
        typer.Option("--space", help="Also upload the app with this model, as a Space of the same name."),
    ] = False,
    licence: Annotated[
        str | None,
        typer.Option("--licence", "--license", help="Its id, where the weights' sources do not settle it."),
    ] = None,
    hashes: Annotated[
        bool | None,
        typer.Option(help="Send the training images' hashes. By default, only if all the data is public."),
    ] = None,
    json: Json = False,
) -> None:
    """Put a model on the Hugging Face Hub with its card, and check that it loads back."""
    if space:
        require_extra("app", "gradio")
    from fairdisco_hub.models import storage
    from fairdisco_hub.models.classifier import FairDisCo
    from fairdisco_hub.models.upload import Destination, HubFailure, check, files_to_send, send
    from fairdisco_hub.publishing import hub
    from fairdisco_hub.publishing.space import space_files
    from fairdisco_hub.records.licences import UNKNOWN, publishing_licence

    folder, _ = storage.locate(Path(model))
    network = storage.load(FairDisCo, folder)
    terms = storage.about(network).terms
    if licence is None and terms.settled is None and not terms.conflict:
        kept = f" The weights keep {terms.kept}." if terms.kept else ""
        if dry_run:
            print(
                f"A source's licence is unknown, so publishing will ask (--licence).{kept}", file=sys.stderr
            )
            licence = terms.kept or UNKNOWN
        elif sys.stdin.isatty():
            licence = typer.prompt(f"A source's licence is unknown.{kept} Which licence applies", err=True)
    files = files_to_send(network, folder, repo, licence=licence, include_hashes=hashes)
    sizes = {
        name: len(contents) if isinstance(contents, bytes) else contents.stat().st_size
        for name, contents in sorted(files.items())
    }
    destination = Destination(repo, private=not public, overwrite=overwrite)
    app_destination = replace(destination, repo_type="space")
    app = space_files(files, repo, publishing_licence(terms, licence)) if space else None
    unchecked = None
    try:
        check(files, destination)
        if app:
            check(app, app_destination)
    except HubFailure as failure:
        if not dry_run:
            raise
        unchecked = (
            f"Could not check whether {repo}{' or its Space' if space else ''} is public or holds another "
            f"model ({failure.cause})."
        )
    result: dict[str, object] = {"repo": repo, "dry_run": dry_run, "files": sizes, "unchecked": unchecked}
    if dry_run:
        finding = unchecked or f"Nothing on the Hub stands in the way of {repo}."
        closing = (
            f"Nothing was sent. {finding} A new repository would be {'public' if public else 'private'}."
        )
    else:
        commit, difference = hub.publish(network, files, destination)
        result |= {**vars(commit), "logit_difference": difference}
        closing = (
            f"Published {commit.url} ({'private' if commit.private else 'public'}).\n"
            f"Loaded back from the Hub, its logits differ by at most {difference:.1g}."
        )
    if app:
        url = None if dry_run else send(app, app_destination).url
        result["space"] = {"files": sorted(app), "url": url}
        closing += (
            f"\nPublished the Space {url}. It starts once the Hub has built it."
            if url
            else f"\nIts Space would get {len(app)} files: the model, the app and this package's code."
        )
    if json:
        print_json(result)
    else:
        print(*(f"{size:>13,} bytes  {name}" for name, size in sizes.items()), closing, sep="\n")


def export(
    model: Annotated[str, Argument(help="A run, a model's folder or a Hub id.")],
    out: Annotated[Path, Option(help="The file to write, such as model.onnx.")],
    revision: options.Revision = None,
    json: options.Json = False,
) -> None:
    """Write a model as one ONNX file, which predicts without PyTorch, and check that its answers agree."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    from fairdisco_hub.publishing.export import export_model

    written = export_model(model, out, revision=revision)
    size = written.path.stat().st_size
    if json:
        print_json({"path": str(written.path), "bytes": size, "probability_difference": written.difference})
    else:
        print(f"Wrote {written.path} ({size / 1e6:,.1f} MB).")
        print(
            f"In ONNX Runtime, its probabilities differed from PyTorch's by {written.difference:.1g} at most."
        )
