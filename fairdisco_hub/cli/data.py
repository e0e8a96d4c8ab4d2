"""`fairdisco data`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError


def data(
    data: Annotated[str, Argument(help=options.DATA_HELP)],
    find_duplicates: Annotated[
        Path | None, Option(metavar="FILE", help="Write the pairs of exact and near copies to this CSV file.")
    ] = None,
    exact_only: Annotated[
        bool, Option("--exact-only", help="Look only for identical files, which needs no model.")
    ] = False,
    *,
    data_flags: options.DataFlags,
    json: options.Json = False,
    html: options.Html = None,
) -> None:
    """Count a dataset by class and skin type, and show what is missing, too small, confounded or leaking."""
    from fairdisco_hub.data.sources import DUPLICATES, open_source
    from fairdisco_hub.data.summary import summarise, summarise_search
    from fairdisco_hub.data.survey import survey
    from fairdisco_hub.duplicates import search as duplicates
    from fairdisco_hub.files import write_file
    from fairdisco_hub.images.cache import ImageCache
    from fairdisco_hub.records.data_options import DataOptions
    from fairdisco_hub.reports import data_check as report

    if exact_only and not find_duplicates:
        raise FairDiscoError("--exact-only is for a search. Add --find-duplicates FILE.")
    chosen = DataOptions.from_arguments(**data_flags)
    source = open_source(data, chosen)
    if find_duplicates:
        duplicates.check_replaceable(find_duplicates)
        pairs = duplicates.find_duplicates(source.rows, exact_only=exact_only)
        duplicates.write_duplicates(pairs, find_duplicates)
        if find_duplicates.name == DUPLICATES:  # It may lie beside the table, and so change the split.
            source = open_source(data, chosen)
    found = survey(source, chosen, ImageCache(None))
    summary = summarise(found, chosen)
    if find_duplicates:
        summary.duplicates = summarise_search(pairs, str(find_duplicates), found)
    if html:
        write_file(html, report.summary_page(summary))
    if json:
        print_json(summary.model_dump(mode="json"))
    else:
        print(report.summary_text(summary))
