"""What the Hub's failures mean. Its client wraps them, so the cause may lie deep in the chain."""

from huggingface_hub.errors import HfHubHTTPError

from fairdisco_hub.errors import FairDiscoError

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
