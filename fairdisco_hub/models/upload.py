"""One commit to the Hub, from a fixed list of files, to a place that they may go to."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import validate_repo_id

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.models import storage
from fairdisco_hub.models.card_edits import (
    Card,
    is_as_published,
    is_card,
    read_card,
    read_edits,
    stamp_published,
)
from fairdisco_hub.models.guards import CONFIG, WEIGHTS
from fairdisco_hub.models.hub_errors import RATE_LIMITED, find_http_error
from fairdisco_hub.models.network import Network
from fairdisco_hub.models.storage import ATTACHMENTS, HEADS
from fairdisco_hub.records.licences import settle_licence
from fairdisco_hub.records.result import serialise_record
from fairdisco_hub.reports.card import CARD_FILE

log = logging.getLogger(__name__)


Files = dict[str, Path | bytes]
"""What to send, by its path in the repository."""

SPACE_MODEL, SPACE_PACKAGE = "model/", "fairdisco_hub/"
SPACE_MARK = "fairdisco_hub.dist-info/METADATA"
EVAL_RESULTS = ".eval_results/fairdisco-"
"""The start of the names of ours there."""
_IN_A_NEW_REPOSITORY = {".gitattributes", "LICENSE", CARD_FILE}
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

    def manages(self, name: str) -> bool:
        """Tell whether a file there is removed by an upload that lacks it."""
        if self.repo_type == "space":
            return name.startswith((SPACE_MODEL, SPACE_PACKAGE))
        return name in ATTACHMENTS


@dataclass(frozen=True)
class Repository:
    """As it was when it was checked."""

    private: bool
    revision: str | None
    names: set[str]
    has_same_weights: bool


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
    prefix = SPACE_MODEL if repo_type == "space" else ""
    is_same = all(_is_same(present.get(name), files[name]) for name in (prefix + WEIGHTS, prefix + HEADS))
    if not destination.overwrite:
        if is_in_use and not is_same:
            raise FairDiscoError(
                f"{destination.title} holds another model, so nothing was sent. Choose another name, "
                f"or replace it with {_OVERWRITE}."
            )
        if repo_type == "model" and CARD_FILE in present:
            there = _fetch_card(api, repo_id, info.sha, present)
            _check_card(destination, there, _read_contents(files[CARD_FILE]))
    return Repository(bool(info.private), info.sha, set(present), is_same)


def _read_contents(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def _is_same(there: RepoFile | None, file: Path | bytes) -> bool:
    """Compare by the digest that the Hub lists: SHA-256 for a large file, and Git's own for a small one."""
    if there is None:
        return False
    contents = _read_contents(file)
    if there.lfs:
        return there.lfs.sha256 == hashlib.sha256(contents).hexdigest()
    return there.blob_id == hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def _fetch_card(api: HfApi, repo_id: str, revision: str | None, present: dict[str, RepoFile]) -> bytes:
    """Fetch it with the JSON files beside it, by which the edits to a card with no seal are told."""
    wanted = [CONFIG, *(name for name in ATTACHMENTS if name.endswith(".json")), CARD_FILE]
    with tempfile.TemporaryDirectory() as folder:
        for name in wanted:
            if name in present and (name == CARD_FILE or present[name].size <= limits.RECORD_BYTES):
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
            f"Copy them into the model's {CARD_FILE}, or replace them with {_OVERWRITE}."
        )


class HubError(FairDiscoError):
    """The Hub could not be asked, or did not answer."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Commit:
    url: str
    revision: str
    private: bool


def upload(
    folder: Path,
    repo_id: str,
    *,
    private: bool = True,
    overwrite: bool = False,
    token: str | None = None,
    licence: str | None = None,
    include_hashes: bool | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload a saved model, and return the commit's URL."""
    model = storage.load(Network, folder)
    files = gather_files(model, folder, repo_id, licence=licence, include_hashes=include_hashes)
    # To the Hub's client, None means the Hub's default, which is public.
    destination = Destination(repo_id, private=private is not False, overwrite=overwrite, token=token)
    return send(files, destination, commit_message).url


def gather_files(
    model: Network, folder: Path, repo_id: str, *, licence: str | None, include_hashes: bool | None
) -> Files:
    """Gather the allowed files of the `model` loaded from `folder`, with a card that names the repository.

    Whoever holds an image can test it against the training hashes. So by default they go only if all the
    data, the ancestors' too, is public.
    """
    _check_repo_id(repo_id)
    record, terms = model.attachments.record, storage.describe_model(model).terms
    if record is None and (folder / storage.RECORD).is_file():
        log.warning(
            "The record in %s is of other weights. It stays here, and the card claims no figure.", folder
        )
    saved = model.attachments.files.get(CARD_FILE, b"")
    if saved.strip() and not is_card(saved):
        raise FairDiscoError(
            "The model's README.md is your own, and a generated card would be published in its place. "
            "Rename it. Saving the model again then writes a card, and what you add to that is published."
        )
    cards = storage.generate_card(model, record, repo_id=repo_id, licence=settle_licence(terms, licence))
    cards[CARD_FILE] = stamp_published(cards[CARD_FILE])

    files: Files = {name: folder / name for name in (storage.CONFIG, storage.WEIGHTS, storage.HEADS)}
    if storage.lacks_backbones(folder):
        files[storage.WEIGHTS] = storage.serialise_backbone(model)
    elif not (folder / storage.HEADS).exists():  # transformers has saved it again, in its own way.
        with tempfile.TemporaryDirectory() as ours:
            storage.save(model, Path(ours))
            files = {name: Path(ours, name).read_bytes() for name in files}
    files |= cards
    if record:
        files[storage.RECORD] = serialise_record(record).encode()
    files |= storage.serialise_current(model)
    if include_hashes is None:
        include_hashes = model.spec.lineage.public
    if include_hashes and model.attachments.training_hashes:
        files[storage.HASHES] = model.attachments.training_hashes
    return files


def check_upload(files: Files, destination: Destination) -> None:
    """Refuse what `send` would, and change nothing. `HubError` means that the Hub could not be asked."""
    with _asking_hub(destination) as api:
        check_destination(api, destination, files)


def send(files: Files, destination: Destination, commit_message: str | None = None) -> Commit:
    """Make one commit, which also removes the files of ours that belonged to earlier weights."""
    repo_id, repo_type = destination.repo_id, destination.repo_type
    with _asking_hub(destination) as api:
        sdk = "gradio" if repo_type == "space" else None
        api.create_repo(
            repo_id, private=destination.private, exist_ok=True, repo_type=repo_type, space_sdk=sdk
        )
        before = check_destination(api, destination, files)
        if before is None:
            raise HubError(f"The Hub made {repo_id}, but does not show it. Run it again.", "it is not shown")
        if before.private and not destination.private:
            log.warning("%s exists and is private. It stays so; change that in its settings.", repo_id)
        stale = set(filter(destination.manages, before.names))
        if not before.has_same_weights:
            stale |= {name for name in before.names if name.startswith(EVAL_RESULTS)}
        commit = api.create_commit(
            repo_id,
            [
                *(CommitOperationAdd(name, contents) for name, contents in files.items()),
                *(CommitOperationDelete(name) for name in sorted(stale - set(files))),
            ],
            commit_message=commit_message or "Publish with fairdisco-hub",
            repo_type=repo_type,
            parent_commit=before.revision,  # What was checked is what is replaced.
        )
    return Commit(commit.commit_url, commit.oid, before.private)


@contextmanager
def _asking_hub(destination: Destination) -> Iterator[HfApi]:
    if not (destination.token or get_token()):
        raise HubError(
            "Publishing needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN.",
            "there is no token; run `hf auth login`",
        )
    try:
        yield HfApi(token=destination.token)
    except FairDiscoError:
        raise
    except Exception as error:  # The client and its HTTP library raise many kinds.
        raise _explain_failure(error, destination) from error


def _check_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise FairDiscoError(
            f"{repo_id!r} is not a repository id ({error}) Write it as owner/name."
        ) from error
    if "/" not in repo_id:
        raise FairDiscoError(f"{repo_id!r} names no owner. Write the repository as owner/name.")


def _explain_failure(error: BaseException, destination: Destination) -> HubError:
    refusal, repo_id = find_http_error(error), destination.repo_id
    while error.__cause__:
        error = error.__cause__
    cause = cause_of(error)
    if refusal:
        status = refusal.response.status_code
        cause = f"HTTP {status}: {refusal.server_message}" if refusal.server_message else f"HTTP {status}"
        if status == 429:
            return HubError(RATE_LIMITED, cause)
        if status == 402 and destination.repo_type == "space":
            return HubError(
                f"The Hub wants a paid plan for the Gradio Space {repo_id} ({cause}). Give its owner one "
                f"and run this again, or serve the model yourself with `fairdisco app {repo_id}`.",
                cause,
            )
        if status == 402:
            return HubError(
                f"The Hub wants payment for {repo_id} ({cause}). Check its owner's plan and storage.", cause
            )
        if status in (401, 403):
            return HubError(
                f"The Hub refused to write to {repo_id} ({cause}). Check that your token is valid and has "
                "write access to that owner: `hf auth whoami`.",
                cause,
            )
    return HubError(
        f"The upload to {repo_id} did not finish ({cause}). Check the connection and run it again: "
        "a commit lands whole or not at all, so a second try is safe.",
        cause,
    )
