"""`fairdisco data` and `fairdisco cache`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PAGE_MARK, check_output, write_output


def data(
    data: Annotated[list[str], Argument(help=f"{options.DATA_HELP} Several are checked together.")],
    pairs_file: Annotated[
        Path | None,
        Option(
            "--find-duplicates",
            metavar="FILE",
            help="Write the pairs of exact and near copies to this CSV file. Your edits to it are kept.",
        ),
    ] = None,
    exact_only: Annotated[
        bool, Option("--exact-only", help="Look only for identical files, which needs no model.")
    ] = False,
    device: Annotated[
        str | None, Option(help="Where the search's model runs: cpu, cuda, cuda:1 or mps.")
    ] = None,
    *,
    data_flags: options.DataFlags,
    json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Count a dataset by class and skin type, and show what is missing, too small, lopsided or copied."""
    if html and pairs_file and html.resolve() == pairs_file.resolve():
        raise FairDiscoError(f"--html and --find-duplicates both name {html}. Give each its own file.")
    inputs = [*data, data_flags.get("split"), data_flags.get("images"), *(data_flags.get("class_map") or [])]
    if html:
        check_output(html, PAGE_MARK, inputs=inputs)

    from fairdisco_hub.data.check import check_data
    from fairdisco_hub.reports import data_check as report

    summary = check_data(data, pairs_file=pairs_file, exact_only=exact_only, device=device, **data_flags)
    if html:
        write_output(html, report.render_summary(summary), PAGE_MARK, inputs=inputs)
    if json:
        print_json(summary.model_dump(mode="json"))
    else:
        print(report.format_summary(summary))


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete all that is cached. Other files in its folder stay.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List or clear the cache, which holds copies of the photographs that were read."""
    from fairdisco_hub.images.cache import clear_cache, list_cache

    contents = clear_cache() if clear else list_cache()
    total = f"{sum(contents.files.values()):,} files ({sum(contents.bytes.values()) / 1e6:,.1f} MB)"
    if json:
        print_json(vars(contents) | {"folder": str(contents.folder)})
        return
    if not contents.files:
        print(f"The cache {contents.folder} is empty.")
    elif clear:
        print(f"Deleted {total} from the cache {contents.folder}.")
    else:
        print(f"The cache {contents.folder} holds {total}. `fairdisco cache --clear` deletes them.")
    for name, count in contents.files.items():
        print(f"{count:>11,} files {contents.bytes[name] / 1e6:>10,.1f} MB  {name}")
