"""Downloads from the Hub, and what its failures mean. A cause may lie deep in the chain."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError

from fairdisco_hub.errors import FairDiscoError, cause_of

RATE_LIMITED = (
    "The Hub is limiting your requests (HTTP 429). Wait a few minutes and run it again; "
    "`hf auth login` raises the limit."
)


def find_http_error(error: BaseException | None) -> HfHubHTTPError | None:
    while error is not None and not isinstance(error, HfHubHTTPError):
        error = error.__cause__ or error.__context__
    return error


def check_rate_limit(error: BaseException) -> None:
    """Raise if the Hub said 429, which would otherwise read as a missing model or a lost connection."""
    refusal = find_http_error(error)
    if refusal and refusal.response.status_code == 429:
        raise FairDiscoError(RATE_LIMITED) from error


def download(repo_id: str, patterns: list[str], failure: str, **options: Any) -> Path:
    """Fetch the files that match into the Hub's cache. `failure` opens the message if that fails."""
    try:
        return Path(snapshot_download(repo_id, allow_patterns=patterns, **options))
    except Exception as error:  # The client and its HTTP library raise many kinds.
        check_rate_limit(error)
        raise FairDiscoError(
            f"{failure} ({cause_of(error)}). Check the path or the id, the connection, and for a private or "
            "gated model `hf auth login`."
        ) from error
