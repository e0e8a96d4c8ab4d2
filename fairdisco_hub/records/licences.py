"""The licence that weights inherit from their backbone and from all the data that they were trained on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import read_mapping
from fairdisco_hub.records.model import Lineage

UNKNOWN_LICENCE = "unknown"
ALL_TERMS = "other"
"""What weights are published under when no one licence keeps all their terms. The card names each."""
PERMISSIVE = ("cc-by-4.0", "apache-2.0", "bsd-3-clause", "bsd-2-clause", "bsd", "mit", "cc0-1.0")
"""Those that ask for credit at most, from the one that asks most."""
_HUB = read_mapping(Path(__file__).with_suffix(".yaml"), "table of licences")
_ID = re.compile(r"[a-z0-9][a-z0-9.-]{0,63}")
_CREATIVE_COMMONS = re.compile(r"cc-by((?:-(?:nc|sa|nd))*)-(\d\.\d)")


def is_licence_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def keeps(licence: str, source: str) -> bool:
    """Tell whether a work under `licence` keeps every restriction of a `source` that it was made from."""
    if licence == source or source in PERMISSIVE:
        return True
    ours, theirs = _CREATIVE_COMMONS.fullmatch(licence), _CREATIVE_COMMONS.fullmatch(source)
    if not (ours and theirs):
        return False
    if "sa" in theirs[1]:  # Share-alike allows a later version, and no further restriction.
        return ours[1] == theirs[1] and ours[2] >= theirs[2]
    return set(theirs[1].split("-")) <= set(ours[1].split("-"))


def find_strictest_licence(licences: Iterable[str | None]) -> str | None:
    """Find the one that keeps the terms of all. None if any is unknown, or if they conflict."""
    given = list(licences)
    names = sorted({name for name in given if name}, reverse=True)
    if None in given:
        return None
    ordered = [*(name for name in names if name not in PERMISSIVE), *filter(names.__contains__, PERMISSIVE)]
    return next((name for name in ordered if all(keeps(name, other) for other in names)), None)


def find_conflicts(licences: Iterable[str | None]) -> list[str]:
    """List the restrictive ones, if none of them keeps the terms of the others."""
    binding = sorted({name for name in licences if name and name not in PERMISSIVE})
    return binding if find_strictest_licence(binding) is None else []


@dataclass(frozen=True)
class Terms:
    """The licence of each thing that some weights were made from; None where it is unknown."""

    sources: tuple[str | None, ...]

    @classmethod
    def of(cls, lineage: Lineage, pretrained_from: str | None, backbone_licence: str | None) -> "Terms":
        sources = [backbone_licence] if pretrained_from or backbone_licence else []
        if not (lineage.stages and lineage.stages[0].data):
            sources.append(None)
        for stage in lineage.stages:
            sources += [data.licence for data in stage.data]
            if stage.licence:  # Its publisher has answered for what was unknown until then.
                sources = [*(name for name in sources if name and name != UNKNOWN_LICENCE), stage.licence]
        # Earlier releases stored timm's word for it as though it were a licence.
        return cls(tuple(None if name == UNKNOWN_LICENCE else name for name in sources))

    @property
    def binding(self) -> list[str]:
        return sorted({name for name in self.sources if name and name not in PERMISSIVE})

    @property
    def conflict(self) -> list[str]:
        return find_conflicts(self.sources)

    @property
    def settled(self) -> str | None:
        """The licence, where it follows from the sources alone."""
        return find_strictest_licence(self.sources)

    @property
    def kept(self) -> str | None:
        """The licence that binds the weights whatever the unknown sources add."""
        return self.settled or find_strictest_licence(self.binding)

    def allow(self, licence: str) -> bool:
        if self.conflict and licence == ALL_TERMS:
            return True
        return all(keeps(licence, source) for source in self.binding)


def settle_licence(terms: Terms, asked: str | None) -> str:
    """Settle the licence to publish under. A publisher may choose one, but may not shed a restriction."""
    licence = (asked or "").strip().lower() or terms.settled
    if licence and not is_licence_id(licence):
        raise FairDiscoError(f"{asked!r} is not a licence id. Write it like cc-by-nc-4.0 or apache-2.0.")
    if licence and terms.allow(licence):
        return licence
    inherit = f"These weights inherit {' and '.join(terms.binding)} from their data, parent or backbone"
    if terms.conflict:
        raise FairDiscoError(
            f"{inherit}, and none of these keeps the others' terms. If their owners allow the combination, "
            f"give --licence {ALL_TERMS} (licence= in Python), and the card says that all of them apply."
        )
    if licence:
        raise FairDiscoError(
            f"{inherit}, so they cannot be published as {licence}. Give a licence that keeps those terms, "
            f"such as {terms.kept}."
        )
    if terms.binding:
        raise FairDiscoError(
            f"{inherit}, and the terms of another source are unknown. Check that those allow it, "
            f"then give --licence {terms.kept} (licence= in Python)."
        )
    raise FairDiscoError(
        "The licence of these weights does not follow from their data and backbone. "
        "Check the terms of both, then give it with --licence (licence= in Python), such as cc-by-nc-4.0."
    )


def licence_metadata(licence: str | None, page: str | None) -> dict[str, str]:
    """Give the card's fields. A licence that the Hub does not list gets its name, and a link if it has one.

    The Hub takes no link but a URL or a file `LICENSE`. `page` is the address of one that states the terms.
    """
    if licence is None or licence in (*PERMISSIVE, *_HUB["listed"]):
        return {"license": licence or UNKNOWN_LICENCE}
    link = _HUB["links"].get(licence, page)
    return {"license": "other", "license_name": licence} | ({"license_link": link} if link else {})
