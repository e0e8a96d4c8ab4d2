"""A notebook gets a finished run as its record, with its tables, its plot and its page."""

import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import PrivateAttr

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.leaks import describe_leaks
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.audit import Report
from fairdisco_hub.reports.pages import start_plot
from fairdisco_hub.tables import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WATCHED_METRICS = ("accuracy", "balanced_accuracy", "worst_group_accuracy", "pqd", "dpm", "eom")


class RunReport(Record):
    """This is a run's record that also knows the run's folder. In a notebook it shows as its audit."""

    _folder: Path = PrivateAttr()

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def leaks(self) -> list[str]:
        """Why the figures are too good; empty for a clean run."""
        return describe_leaks([self])

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch: the loss, each of its terms, the held-out figures and the speed."""
        return pd.read_csv(self.folder / "history.csv", index_col="epoch")

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each test image."""
        table = read_table(self.folder / "predictions.csv")
        readers = {name: table.numbers if name.startswith("prob_") else table.text for name in table.columns}
        return pd.DataFrame({name: read(name) for name, read in readers.items()})

    def report(self) -> Report:
        """Audit the test split. The report has its own tables and plots."""
        return audit(self.folder)

    def to_frame(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """Give the audit's figures, as its `to_frame` gives them."""
        return self.report().to_frame(*arguments, **options)

    def plot(self) -> "Figure":
        """Plot the losses and the held-out metrics, epoch by epoch."""
        figure, _ = draw_history(self.history, self.training.kept_epoch if self.training else 0)
        if self.leaks:
            figure.suptitle(textwrap.fill(" ".join(self.leaks), 120), parse_math=False)
        return figure

    def save(self, path: str | os.PathLike[str]) -> Any:
        """Write the audit, in the form that the suffix names."""
        return self.report().save(path)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __str__(self) -> str:
        return "\n".join([*self.leaks, super().__str__()])

    def __repr__(self) -> str:
        return "\n".join([*self.leaks, super().__repr__()])

    def __eq__(self, other: object) -> bool:
        """Where a record lies is no part of it."""
        return isinstance(other, Record) and self.model_dump() == other.model_dump()


def load_run(folder: str | os.PathLike[str]) -> RunReport:
    """Open the finished run in `folder`, as `train_model` returned it."""
    path = Path(folder).expanduser() / "result.json"
    if not path.is_file():
        raise FairDiscoError(f"{folder} holds no finished run. Check the path, or go on with --resume.")
    return attach_folder(read_record(path), path.parent)


def attach_folder(record: Record, folder: Path) -> RunReport:
    report = RunReport(**dict(record))
    report._folder = folder.absolute()
    return report


def draw_history(history: pd.DataFrame, kept_epoch: int) -> tuple["Figure", bytes]:
    """Plot a history that is indexed by epoch, and give the same as a PNG file too."""
    panels = {
        "Losses (terms before their weights)": [name for name in history if "loss" in name],
        "Held-out metrics": [
            name for name in history if name.endswith(WATCHED_METRICS) and "loss" not in name
        ],
    }
    with start_plot(10, 4.2) as figure:
        for axes, (title, names) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            for name in names:
                axes.plot(history.index, history[name].astype(float), marker=".", label=name)
            axes.axvline(kept_epoch, color="grey", linestyle=":", label="kept epoch")
            axes.set(title=title, xlabel="epoch")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    return figure, figure._repr_png_()
