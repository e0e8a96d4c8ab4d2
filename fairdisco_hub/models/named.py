"""The models that come with the package. Their folders hold what we trained, and no backbone."""

import logging
from functools import cache
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError

log = logging.getLogger(__name__)

RECOMMENDED = "fairdisco-skin"
RECOMMENDED_FOLDER = Path(__file__).resolve().parents[1] / "weights" / RECOMMENDED
_NOTICE = (
    "%s is for non-commercial use only: it inherits CC BY-NC-SA 3.0 from Fitzpatrick17k and CC BY-NC 4.0 "
    "from MILK10k. It is research software, and no medical device."
)


def find_named(name: str | Path) -> Path | None:
    """Find the folder of a model's name, in our spelling or timm's."""
    return RECOMMENDED_FOLDER if str(name).replace("_", "-") == RECOMMENDED else None


def is_named(folder: Path) -> bool:
    return folder.resolve() == RECOMMENDED_FOLDER


def refuse_to_change(folder: Path) -> None:
    if is_named(folder):
        raise FairDiscoError(
            f"{folder.name} is part of the package, and is left as it is. Work on a copy: "
            f'FairDisCo.from_pretrained("{folder.name}").save_pretrained(FOLDER) makes one.'
        )


@cache
def state_licence(name: str) -> None:
    """Say it once in a process."""
    log.warning(_NOTICE, name)
