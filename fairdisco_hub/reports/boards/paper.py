"""These are Tables 2 to 4 of Du et al., arXiv 2208.10013, as printed. We did not measure them."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.reports.caveats import explain_group_titles
from fairdisco_hub.reports.table import Quantity, ReportTable

REPORTED = "Reported by Du et al. (arXiv 2208.10013), not measured by us."


@dataclass(frozen=True)
class PaperTable:
    title: str
    dataset: str
    protocol: str
    groups: list[str]
    printed: dict[str, list[float]]

    def list_cells(self, method: str) -> dict[str, Quantity]:
        """Give a method's row as fractions, by the titles of its columns."""
        titles = ["Accuracy", *(f"T{group}" for group in self.groups), "PQD", "DPM", "EOM"]
        row = self.printed[method]
        cells = {title: Quantity(one / 100, digits=4) for title, one in zip(titles, row, strict=False)}
        if len(row) > len(titles):
            cells[METRICS["auc"].title] = Quantity(row[-1], digits=2)
        return cells

    def tabulate(self) -> ReportTable:
        rows = [(method, self.list_cells(method)) for method in self.printed]
        title = f"{self.title}: {self.dataset}, {self.protocol}"
        return ReportTable.from_rows(
            title, "Method", rows, note=f"{REPORTED} {explain_group_titles('fitzpatrick')}"
        )


TABLES = [PaperTable(**table) for table in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())]
