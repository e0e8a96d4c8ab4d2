"""Where an upload goes, and whether it may go there. Nothing here writes to the Hub."""

import hashlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from huggingface_hub import HfApi
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.hf_api import RepoFile

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.models.card_edits import Card, is_as_published, is_card, read_edits
from fairdisco_hub.models.guards import CONFIG, WEIGHTS
from fairdisco_hub.models.model_folder import ATTACHMENTS, HEADS
from fairdisco_hub.models.unsealed_cards import read_card
from fairdisco_hub.reports.cards.card import CARD

Files = dict[str, Path | bytes]
"""What to send, by its path in the repository."""

SPACE_MODEL, SPACE_PACKAGE = "model/", "fairdisco_hub/"
SPACE_MARK = "fairdisco_hub.dist-info/METADATA"
_IN_A_NEW_REPOSITORY = {".gitattributes", "LICENSE", CARD}
_OVERWRITE = "--overwrite (overwrite=True in Python)"
_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Destination:
    repo_id: str
    private: bool = True
    overwrite: bool = False
    token: str | None = field(default=None, repr=False)
    repo_type: Literal["model", "space"] = "model"

    @property
    def title(self) -> str:
        return f"The {'Space' if self.repo_type == 'space' else 'repository'} {self.repo_id}"

    def is_ours(self, name: str) -> bool:
        """Whether a file there is removed by an upload that lacks it."""
        if self.repo_type == "space":
            return name.startswith((SPACE_MODEL, SPACE_PACKAGE))
        return name in ATTACHMENTS


@dataclass(frozen=True)
class Repository:
    """As it was when it was checked."""

    private: bool
    revision: str | None
    names: set[str]


def check_destination(api: HfApi, destination: Destination, files: Files) -> Repository | None:
    """Refuse an upload that would be public or replace something, unasked. None for a new repository."""
    repo_id, repo_type = destination.repo_id, destination.repo_type
    try:
        info = api.repo_info(repo_id, repo_type=repo_type, timeout=_TIMEOUT_SECONDS)
    except RepositoryNotFoundError:
        return None
    if destination.private and not info.private:
        raise FairDiscoError(
            f"{destination.title} is public, so nothing was sent. Choose another name, make it private, "
            "or publish to everyone with --public (private=False in Python)."
        )
    tree = api.list_repo_tree(repo_id, recursive=True, revision=info.sha, repo_type=repo_type)
    present = {item.path: item for item in tree if isinstance(item, RepoFile)}
    is_in_use = bool(present.keys() - _IN_A_NEW_REPOSITORY)
    if repo_type == "space" and is_in_use and SPACE_MARK not in present:
        raise FairDiscoError(
            f"{destination.title} holds files that fairdisco-hub did not write, and is left as it is. "
            "Rename it, or choose another name."
        )
    if not destination.overwrite:
        prefix = SPACE_MODEL if repo_type == "space" else ""
        weights = (prefix + WEIGHTS, prefix + HEADS)
        if is_in_use and not all(_is_same(present.get(name), files[name]) for name in weights):
            raise FairDiscoError(
                f"{destination.title} holds another model, so nothing was sent. Choose another name, "
                f"or replace it with {_OVERWRITE}."
            )
        if repo_type == "model" and CARD in present:
            _check_card(destination, _fetch_card(api, repo_id, info.sha, present), _contents(files[CARD]))
    return Repository(bool(info.private), info.sha, set(present))


def _contents(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def _is_same(there: RepoFile | None, file: Path | bytes) -> bool:
    """By the digest that the Hub lists: SHA-256 for a large file, and Git's own for a small one."""
    if there is None:
        return False
    contents = _contents(file)
    if there.lfs:
        return there.lfs.sha256 == hashlib.sha256(contents).hexdigest()
    return there.blob_id == hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def _fetch_card(api: HfApi, repo_id: str, revision: str | None, present: dict[str, RepoFile]) -> bytes:
    """With the JSON files beside it, by which the edits to a card with no seal are told."""
    wanted = [CONFIG, *(name for name in ATTACHMENTS if name.endswith(".json")), CARD]
    with tempfile.TemporaryDirectory() as folder:
        for name in wanted:
            if name in present and (name == CARD or present[name].size <= limits.RECORD_BYTES):
                api.hf_hub_download(repo_id, name, revision=revision, local_dir=folder)
        return read_card(Path(folder))


def _check_card(destination: Destination, there: bytes, card: bytes) -> None:
    """Refuse to erase what was written into the card on the Hub."""
    if is_as_published(there):
        return
    new, edits = Card.parse(card), read_edits(there)
    written = [*(passage.text for passage in edits.passages), *edits.comments, edits.notes]
    if not is_card(there):
        written = Card.parse(there).lines
    lines = (line.strip() for text in written for line in text.splitlines())
    lost = [line[:60] for line in lines if line not in card.decode(errors="replace")]
    lost += [f"{name}: {value}"[:60] for name, value in edits.entries if (name, value) not in new.entries()]
    if lost or edits.removed_lines:
        what = listing(map(repr, lost), 3) or "deleted lines"
        raise FairDiscoError(
            f"{destination.title} has a card with edits that yours lacks ({what}), so nothing was sent. "
            f"Copy them into the model's {CARD}, or replace them with {_OVERWRITE}."
        )
