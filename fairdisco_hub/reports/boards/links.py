"""An entry leads to its page, its weights, its data and the commands that repeat it."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.files import slug
from fairdisco_hub.records.runs import Run
from fairdisco_hub.reports.boards.folders import ModelFolder

AUDITS = "audits"
_PLACEHOLDERS = {
    "RUN": "a new folder, which gets the weights as RUN/model",
    "MODEL": "the model that it starts from or scores",
    "RESULTS": "a folder for results",
    "IMAGES": "the folder of the photographs",
    "SPLIT_FILE": "the file that dealt the rows to splits",
    "CLASS_MAP": "the map of the data's classes",
    "ONNX_FLAGS": "the flags for its classes and preprocessing, unless its configs lie beside it",
    "BACKBONE": "the backbone's folder",
}


@dataclass(frozen=True)
class Links:
    folders: Sequence[ModelFolder] = ()
    """The saved models that can be had."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The address of each dataset, by its name."""
    manual: str | None = None

    @classmethod
    def of(cls, boards: list[Board], folders: Sequence[ModelFolder], manual: str | None = None) -> "Links":
        data = (run.record.data for board in boards for entry in board.entries for run in entry.runs)
        # A record may be a stranger's, and any other scheme could run a script.
        named = {one.name: one.url for one in data if one.url and one.url.startswith("https://")}
        return cls(folders, named, manual)

    @property
    def merged(self) -> dict[str, str]:
        return {member: one.digest for one in self.folders for member in one.spec.member_digests}

    def find_folder(self, runs: Sequence[Run]) -> ModelFolder | None:
        """Find the folder of one of these runs' weights: a merged model first, then one with a threshold."""
        digests = {run.record.model.weights_digest for run in runs}
        found = [one for one in self.folders if digests & {one.digest, *one.spec.member_digests}]
        return min(found, key=lambda one: (not one.spec.member_digests, not one.point), default=None)

    def find_weights(self, runs: Sequence[Run]) -> str | None:
        """Give the address of the first of these runs' weights that can be had."""
        for model in (run.record.model for run in runs):
            if model.hub_id:
                return f"https://huggingface.co/{quote(model.hub_id)}/tree/{quote(model.revision or 'main')}"
        return folder.address if (folder := self.find_folder(runs)) else None

    def write_loading(self, runs: Sequence[Run]) -> str | None:
        """Write the line of Python that loads one of these runs' weights, if any can be had."""
        if folder := self.find_folder(runs):
            return folder.loading
        for model in (run.record.model for run in runs if run.record.model.hub_id):
            pinned = f"{json.dumps(model.hub_id)}, revision={json.dumps(model.revision or 'main')}"
            in_timm = json.dumps(f"hf-hub:{model.hub_id}@{model.revision or 'main'}")
            return {
                "fairdisco": f"FairDisCo.from_pretrained({pinned})",
                "timm": f"timm.create_model({in_timm}, pretrained=True)",
                "transformers": f'transformers.pipeline("image-classification", {pinned})',
            }.get(model.library)
        return None


def locate_page(board: Board, entry: Entry) -> str:
    identity = hashlib.sha256(f"{board.slug} {entry.name}".encode()).hexdigest()[:8]
    return f"{AUDITS}/{slug(entry.name)}-{identity}.html"


def write_scoring_command(entry: Entry) -> str | None:
    """Write the `benchmark` call behind its first record, with placeholders.

    A training run has none, and no command takes a function.
    """
    record = entry.record
    if record.kind != "benchmark" or record.model.library == "function":
        return None
    model, data, settings = record.model, record.data, record.settings
    words = [f"{model.hub_id}@{model.revision}" if model.hub_id else "MODEL", "--data", "DATA"]
    words += ["--protocol", data.protocol]
    if model.library == "onnx" and not model.lineage.stages:
        words.append("ONNX_FLAGS")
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


def explain_placeholders(command: str, datasets: Sequence[str]) -> list[str]:
    """Say what each word in capitals stands for. `datasets` are the names behind its `--data`, in order."""
    sentences = []
    for word in dict.fromkeys(re.findall(r"\b[A-Z_]{3,}\d*\b", command)):
        if data := re.fullmatch(r"DATA(\d*)", word):
            names = datasets[max(int(data[1] or 1), 1) - 1 :]
            sentences.append(
                f"{word} is the folder, ZIP or table of your copy of {names[0] if names else 'a dataset'}."
            )
        elif word in _PLACEHOLDERS:
            sentences.append(f"{word} is {_PLACEHOLDERS[word]}.")
    return sentences
