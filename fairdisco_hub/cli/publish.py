"""`fairdisco publish`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairdisco_hub.cli.options import Json
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import require_extra


def publish(
    model: Annotated[str, typer.Argument(help="A run, or a model's folder.")],
    repo: Annotated[str, typer.Argument(help="The Hub repository, as owner/name.")],
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files and send nothing.")] = False,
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
    from fairdisco_hub.models.upload import files_to_send
    from fairdisco_hub.publishing import hub
    from fairdisco_hub.publishing.space import publish_space, space_files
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
    result: dict[str, object] = {"repo": repo, "dry_run": dry_run, "files": sizes}
    if dry_run:
        closing = f"Nothing was sent. A new {repo} would be {'public' if public else 'private'}."
    else:
        commit, difference = hub.publish(network, files, repo, private=not public)
        result |= {**vars(commit), "logit_difference": difference}
        closing = (
            f"Published {commit.url} ({'private' if commit.private else 'public'}).\n"
            f"Loaded back from the Hub, its logits differ by at most {difference:.1g}."
        )
    if space:
        app = space_files(files, repo, publishing_licence(terms, licence))
        url = None if dry_run else publish_space(app, repo, private=not public).url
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
