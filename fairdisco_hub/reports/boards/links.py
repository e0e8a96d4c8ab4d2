"""An entry leads to its page, its weights, its data and the commands that repeat it."""

import hashlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.files import slug

AUDITS = "audits"


@dataclass(frozen=True)
class Links:
    published: Mapping[str, str] = field(default_factory=dict)
    """The address of each set of weights that is not on the Hub, by its digest."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The address of each dataset, by its name."""

    @classmethod
    def of(cls, boards: list[Board], published: Mapping[str, str]) -> "Links":
        data = (run.record.data for board in boards for entry in board.entries for run in entry.runs)
        # A record may be a stranger's, and any other scheme could run a script.
        named = {one.name: one.url for one in data if one.url and one.url.startswith("https://")}
        return cls(published, named)

    def find_weights(self, entry: Entry) -> str | None:
        """Give the address of the first of its runs' weights that can be had."""
        for model in (run.record.model for run in entry.runs):
            if model.hub_id:
                return f"https://huggingface.co/{quote(model.hub_id)}/tree/{quote(model.revision or 'main')}"
            if model.weights_digest in self.published:
                return self.published[model.weights_digest]
        return None


def locate_page(board: Board, entry: Entry) -> str:
    identity = hashlib.sha256(f"{board.slug} {entry.name}".encode()).hexdigest()[:8]
    return f"{AUDITS}/{slug(entry.name)}-{identity}.html"


def write_scoring_command(entry: Entry) -> str | None:
    """Write the `benchmark` call behind its first record, with placeholders. A training run has none."""
    record = entry.record
    if record.kind != "benchmark":
        return None
    model, data, settings = record.model, record.data, record.settings
    words = [f"{model.hub_id}@{model.revision}" if model.hub_id else "MODEL", "--data", "DATA"]
    words += ["--protocol", data.protocol]
    if data.split:
        words += ["--split", data.split if " " not in data.split else "SPLIT_FILE"]
    if data.fold is not None:
        words += ["--fold", str(data.fold)]
    if data.unknown_groups_kept:
        words.append("--keep-unknown-groups")
    if data.unknown_groups_dropped:
        words.append("--drop-unknown-groups")
    # Copies move no test row of a named, given or paper's split, nor of a whole table.
    by_rule = not data.split and data.protocol.startswith(("in-domain", "out-domain"))
    if by_rule and not record.find_duplicates:
        words.append("--no-find-duplicates")
    # A dataset of the catalogue has a page, and brings its own map.
    if data.class_map and not data.url:
        words += ["--class-map", "CLASS_MAP"]
    if "positive" in settings:
        words += ["--positive", str(settings["positive"])]
    if "threshold" in settings:
        words += ["--threshold", "stored" if "threshold_target" in settings else str(settings["threshold"])]
    if precision := settings.get("scoring_precision"):
        words += ["--precision", "fp32" if precision == "tf32" else str(precision)]
    return shlex.join(["fairdisco", "benchmark", *words, "--name", record.name, "--out", "RESULTS"])
