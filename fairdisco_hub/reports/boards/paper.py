"""These are Tables 2 to 4 of Du et al., arXiv 2208.10013, as printed. We did not measure them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.reports.table import Quantity, ReportTable

REPORTED = "Reported by Du et al. (arXiv 2208.10013), not measured by us."


@dataclass(frozen=True)
class PaperTable:
    title: str
    dataset: str
    protocol: str
    groups: list[str]
    rows: dict[str, dict[str, Quantity]]
    """By method, as fractions: `accuracy`, each group's name for its accuracy, `pqd`, `dpm`, `eom`, `auc`."""


def title_cells(row: dict[str, Quantity]) -> dict[str, Quantity]:
    return {METRICS[key].title if key in METRICS else f"T{key}": cell for key, cell in row.items()}


def tabulate(table: PaperTable) -> ReportTable:
    rows = [(method, title_cells(row)) for method, row in table.rows.items()]
    title = f"{table.title}: {table.dataset}, {table.protocol}"
    return ReportTable.from_rows(title, "Method", rows, note=REPORTED)


def _transcribe(
    title: str, dataset: str, protocol: str, groups: Sequence[str], printed: dict[str, tuple[float, ...]]
) -> PaperTable:
    columns = ["accuracy", *groups, "pqd", "dpm", "eom", "auc"]
    rows = {
        # The paper prints percentages, except for AUC, which only Table 4 has.
        method: {
            column: Quantity(figure, digits=2) if column == "auc" else Quantity(figure / 100, digits=4)
            for column, figure in zip(columns, figures, strict=False)
        }
        for method, figures in printed.items()
    }
    return PaperTable(title, dataset, protocol, list(groups), rows)


TABLES = (
    _transcribe(
        "Table 2",
        "Fitzpatrick17k",
        "paper-in-domain",
        "123456",
        {
            "groh": (60.07, 56.19, 60.40, 57.58, 61.51, 65.72, 70.83, 79.32, 60.75, 77.86),
            "base": (85.11, 82.94, 82.21, 86.45, 87.77, 89.75, 88.33, 91.60, 46.99, 67.88),
            "resm": (85.45, 82.27, 82.63, 86.45, 89.39, 90.11, 89.17, 91.31, 46.98, 67.56),
            "rewt": (85.23, 81.77, 83.04, 85.57, 89.39, 89.40, 89.17, 91.47, 48.92, 70.64),
            "atrb": (85.30, 82.78, 81.70, 85.86, 90.65, 90.81, 85.83, 90.00, 56.67, 67.91),
            "fairdisco-no-contrast": (85.61, 83.44, 83.17, 85.42, 89.57, 90.81, 86.67, 91.60, 57.64, 74.52),
            "fairdisco": (85.76, 84.45, 82.94, 86.60, 88.49, 90.11, 87.50, 92.04, 55.53, 75.62),
        },
    ),
    _transcribe(
        "Table 3, A",
        "Fitzpatrick17k",
        "paper-out-domain-a",
        "3456",
        {
            "base": (80.33, 80.20, 80.65, 79.58, 81.42, 97.74, 67.48, 69.09),
            "resm": (79.13, 80.44, 79.11, 77.76, 75.75, 94.17, 79.49, 63.29),
            "rewt": (79.16, 79.05, 79.04, 79.19, 80.16, 98.60, 69.56, 72.30),
            "atrb": (79.52, 80.17, 80.04, 77.56, 78.58, 96.74, 65.76, 62.60),
            "fairdisco-no-contrast": (80.50, 80.93, 80.80, 79.00, 80.79, 97.80, 67.34, 71.15),
            "fairdisco": (80.37, 81.41, 81.12, 78.02, 77.32, 94.98, 74.34, 62.11),
        },
    ),
    _transcribe(
        "Table 3, B",
        "Fitzpatrick17k",
        "paper-out-domain-b",
        "1256",
        {
            "base": (78.38, 73.91, 77.83, 86.82, 82.99, 85.12, 61.33, 71.51),
            "resm": (78.74, 74.69, 78.62, 85.91, 81.10, 86.94, 71.03, 74.96),
            "rewt": (77.60, 72.89, 77.18, 85.58, 83.31, 85.17, 53.97, 64.90),
            "atrb": (78.23, 72.99, 77.79, 86.95, 84.88, 83.94, 57.34, 73.53),
            "fairdisco-no-contrast": (78.81, 75.20, 78.12, 85.52, 84.57, 87.93, 53.80, 70.48),
            "fairdisco": (78.61, 74.62, 78.56, 85.52, 80.79, 87.25, 71.44, 69.53),
        },
    ),
    _transcribe(
        "Table 3, C",
        "Fitzpatrick17k",
        "paper-out-domain-c",
        "1234",
        {
            "base": (73.49, 69.11, 70.98, 74.65, 81.01, 85.31, 61.78, 79.33),
            "resm": (73.70, 69.05, 71.83, 74.56, 80.76, 85.50, 63.23, 77.65),
            "rewt": (69.75, 61.70, 66.95, 72.30, 79.93, 77.20, 56.24, 75.50),
            "atrb": (72.92, 68.18, 70.90, 73.49, 80.65, 84.54, 67.80, 77.79),
            "fairdisco-no-contrast": (74.11, 70.36, 72.08, 74.10, 81.56, 86.27, 67.18, 79.02),
            "fairdisco": (73.64, 70.63, 71.64, 73.61, 80.25, 88.01, 70.69, 83.69),
        },
    ),
    _transcribe(
        "Table 4",
        "DDI",
        "paper-in-domain",
        ["1-2", "3-4", "5-6"],
        {
            "base": (82.58, 83.78, 84.31, 79.55, 94.34, 79.28, 80.35, 0.81),
            "resm": (82.58, 83.78, 80.39, 84.09, 95.60, 79.28, 93.01, 0.80),
            "rewt": (82.58, 81.08, 78.43, 88.64, 88.49, 83.39, 82.45, 0.82),
            "atrb": (81.82, 75.68, 82.35, 86.36, 87.62, 85.16, 72.42, 0.82),
            "fairdisco-no-contrast": (82.58, 81.08, 80.39, 86.37, 93.09, 77.45, 90.54, 0.82),
            "fairdisco": (83.33, 83.78, 84.31, 81.82, 97.04, 83.62, 83.46, 0.85),
        },
    ),
)
