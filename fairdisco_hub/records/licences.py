"""The licence that weights inherit from their training data and their backbone."""

import re

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.result import Record

UNKNOWN = "unknown"
PERMISSIVE = ("apache-2.0", "mit", "bsd", "bsd-2-clause", "bsd-3-clause", "cc0-1.0", "cc-by-4.0")
# The Hub refuses a licence id that it does not list. Any other is filed under `other`, with its name.
_ON_THE_HUB = (
    *PERMISSIVE,
    *("cc-by-2.0", "cc-by-3.0", "cc-by-sa-3.0", "cc-by-sa-4.0", "cc-by-nc-2.0", "cc-by-nc-3.0"),
    *("cc-by-nc-4.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "cc-by-nc-sa-2.0", "cc-by-nc-sa-3.0"),
    *("cc-by-nc-sa-4.0", "gpl-2.0", "gpl-3.0", "agpl-3.0", "lgpl-3.0", "mpl-2.0", "openrail", UNKNOWN),
)


def _sources(record: Record) -> list[str | None]:
    """The licence of each thing that the weights were made from; None where it is unknown."""
    return [record.data.licence, *([record.model.backbone_licence] if record.model.pretrained_from else [])]


def _binding(record: Record | None) -> set[str]:
    return {name for name in _sources(record) if name and name not in PERMISSIVE} if record else set()


def inherited_licence(record: Record | None) -> str | None:
    """The one restrictive licence among the sources, else the data's. None if one is unknown or two clash."""
    binding = _binding(record)
    if record is None or None in _sources(record) or len(binding) > 1:
        return None
    return binding.pop() if binding else _sources(record)[0]


def publishing_licence(record: Record | None, asked: str | None) -> str:
    """The licence to publish under. A publisher may choose one, but may not shed an inherited restriction."""
    licence = (asked or "").strip().lower() or inherited_licence(record)
    if licence is None:
        raise FairDiscoError(
            "The licence of these weights does not follow from their data and backbone. "
            "Check the terms of both, then give it with --licence (licence= in Python), such as cc-by-nc-4.0."
        )
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,63}", licence):
        raise FairDiscoError(f"{asked!r} is not a licence id. Write it like cc-by-nc-4.0 or apache-2.0.")
    binding = _binding(record)
    if binding and (licence in PERMISSIVE or inherited_licence(record) not in (None, licence)):
        raise FairDiscoError(
            f"These weights inherit {' and '.join(sorted(binding))} from their data or backbone, "
            f"so they cannot be published as {licence}. Give a licence that keeps those terms."
        )
    return licence


def licence_metadata(licence: str | None) -> dict[str, str]:
    if licence is None or licence in _ON_THE_HUB:
        return {"license": licence or UNKNOWN}
    return {"license": "other", "license_name": licence}
