"""One commit to the Hub, from a fixed list of files."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.models import storage
from fairdisco_hub.models.hub_errors import check_rate_limit, http_error
from fairdisco_hub.models.network import Network
from fairdisco_hub.records.licences import publishing_licence
from fairdisco_hub.records.result import record_text
from fairdisco_hub.reports.cards.card import NOTES_MARK, card_files, own_notes

log = logging.getLogger(__name__)

Files = dict[str, Path | bytes]
"""What to send, by its path in the repository."""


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
    token: str | None = None,
    licence: str | None = None,
    include_hashes: bool | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload a saved model, and return the commit's URL."""
    model = storage.load(Network, folder)
    files = files_to_send(model, folder, repo_id, licence=licence, include_hashes=include_hashes)
    return send(files, repo_id, private=private, token=token, commit_message=commit_message).url


def files_to_send(
    model: Network, folder: Path, repo_id: str, *, licence: str | None, include_hashes: bool | None
) -> Files:
    """The allowed files of the `model` loaded from `folder`, with a card that names the repository.

    Whoever holds an image can test it against the training hashes. So by default they go only if all the
    data, the ancestors' too, is public.
    """
    _check_repo_id(repo_id)
    record, about = model.record, storage.about(model)
    if record is None and (folder / storage.RECORD).is_file():
        log.warning(
            "The record in %s is of other weights. It stays here, and the card claims no figure.", folder
        )
    cards = card_files(record, about, repo_id=repo_id, licence=publishing_licence(about.terms, licence))
    if saved := model.attachments.get(storage.CARD):
        cards[storage.CARD] += own_notes(saved)
        if _generated_part(saved) != _generated_part(card_files(record, about)[storage.CARD]):
            log.warning("The card is generated afresh. Only notes below its closing comment are kept.")

    files: Files = {name: folder / name for name in (storage.CONFIG, storage.WEIGHTS, storage.HEADS)}
    files |= cards
    if record:
        files[storage.RECORD] = record_text(record).encode()
    files |= storage.files_of_these_weights(model)
    if include_hashes is None:
        include_hashes = model.lineage.public
    if include_hashes and storage.HASHES in model.attachments:
        files[storage.HASHES] = model.attachments[storage.HASHES]
    return files


def send(
    files: Files,
    repo_id: str,
    *,
    private: bool,
    token: str | None,
    commit_message: str | None = None,
    repo_type: str = "model",
    is_ours: Callable[[str], bool] = storage.ATTACHMENTS.__contains__,
    is_replaceable: Callable[[set[str]], bool] = lambda names: True,
) -> Commit:
    """Make one commit, which also removes what `is_ours` and belonged to earlier weights.

    A repository whose files are not `is_replaceable` is refused.
    """
    if not (token or get_token()):
        raise FairDiscoError(
            "Publishing needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN."
        )
    api = HfApi(token=token)
    try:
        sdk = "gradio" if repo_type == "space" else None
        api.create_repo(repo_id, private=private, exist_ok=True, repo_type=repo_type, space_sdk=sdk)
        before = api.space_info(repo_id) if repo_type == "space" else api.model_info(repo_id)
        present = {file.rfilename for file in before.siblings or []}
        if not is_replaceable(present):
            raise FairDiscoError(
                f"The {repo_type} {repo_id} holds files that fairdisco-hub did not write, and is left as it "
                "is. Rename it, or choose another name."
            )
        if bool(before.private) != private:
            state = "private" if before.private else "public"
            log.warning("%s exists and is %s. It stays so; change that in its settings.", repo_id, state)
        stale = set(filter(is_ours, present)) - set(files)
        commit = api.create_commit(
            repo_id,
            [
                *(CommitOperationAdd(name, contents) for name, contents in files.items()),
                *(CommitOperationDelete(name) for name in sorted(stale)),
            ],
            commit_message=commit_message or "Publish with fairdisco-hub",
            repo_type=repo_type,
        )
    except FairDiscoError:
        raise
    except Exception as error:  # The client and its HTTP library raise many kinds.
        check_rate_limit(error)
        raise _explained(error, repo_id) from error
    return Commit(commit.commit_url, commit.oid, bool(before.private))


def _generated_part(card: bytes) -> list[bytes]:
    """Its words, without the snippets, which name wherever the model was."""
    return re.sub(rb"(?s)```python.*?```", b"", card.partition(NOTES_MARK.encode())[0]).split()


def _check_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise FairDiscoError(
            f"{repo_id!r} is not a repository id ({error}) Write it as owner/name."
        ) from error
    if "/" not in repo_id:
        raise FairDiscoError(f"{repo_id!r} names no owner. Write the repository as owner/name.")


def _explained(error: BaseException, repo_id: str) -> FairDiscoError:
    refusal = http_error(error)
    while error.__cause__:
        error = error.__cause__
    cause = cause_of(error)
    if refusal:
        status = refusal.response.status_code
        cause = f"HTTP {status}: {refusal.server_message}" if refusal.server_message else f"HTTP {status}"
        if status in (401, 403):
            return FairDiscoError(
                f"The Hub refused to write to {repo_id} ({cause}). Check that your token is valid and has "
                "write access to that owner: `hf auth whoami`."
            )
    return FairDiscoError(
        f"The upload to {repo_id} did not finish ({cause}). Check the connection and run it again: "
        "a commit lands whole or not at all, so a second try is safe."
    )
