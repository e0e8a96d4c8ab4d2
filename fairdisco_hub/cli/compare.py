"""`fairdisco compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fairdisco_hub.cli import audit, options


def compare(
    a: Annotated[
        Path,
        Argument(
            help="The baseline: a table of predictions, a run, a benchmark's folder or a folder of runs."
        ),
    ],
    b: Annotated[Path, Argument(help="The other model, on the same test set.")],
    *,
    flags: audit.AuditFlags,
    where_a: Annotated[list[str] | None, audit.table_option("--where, for A alone.", "COLUMN=VALUE")] = None,
    where_b: Annotated[list[str] | None, audit.table_option("--where, for B alone.", "COLUMN=VALUE")] = None,
    html: options.Html = None,
    save: audit.Save = None,
    plot: audit.PlotName = "overview",
    json: options.Json = False,
) -> None:
    """Give each difference between two models, B minus A, with an interval and a p-value."""
    from fairdisco_hub.auditing.selection import chosen_rows
    from fairdisco_hub.reports.api import compare as run_comparison

    audit.check_outputs(html, save, [a, b])
    report = run_comparison(
        a,
        b,
        where_a=chosen_rows(where_a),
        where_b=chosen_rows(where_b),
        **audit.as_arguments(flags),
    )
    audit.show(report, html, save, plot, json)
