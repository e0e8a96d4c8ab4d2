"""Neighbouring groups of one scale taken together, since a single one often has too few cases to judge."""

from dataclasses import dataclass, replace

import numpy as np

from fairdisco_hub.auditing.wording import heading
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.tables.groups import SCALES, shown_group

_BANDS = {
    "fitzpatrick": {"1-2": "lightest", "3-4": "", "5-6": "darkest"},
    "monk": {"1-3": "lightest", "4-6": "", "7-10": "darkest"},
    "milk10k": {"0-1": "darkest", "2-3": "", "4-5": "lightest"},
}
_PLURALS = {"fitzpatrick": "types", "monk": "Monk tones", "milk10k": "tones"}


@dataclass(frozen=True)
class Banding:
    scale: str
    attribute: str
    names: dict[str, str]
    """The table's own spelling of its groups."""

    @classmethod
    def of(cls, data: DataInfo) -> "Banding":
        return cls(data.scale, data.attribute, data.group_names)

    @property
    def bands(self) -> list[str]:
        """All that the scale has. Plain categories have none, and each stands for itself."""
        return list(_BANDS.get(self.scale, ()))

    @property
    def unit(self) -> str:
        return "band" if self.bands else "group"

    @property
    def explanation(self) -> str:
        if not self.bands:
            return f"The groups are by {self.attribute}."
        return f"{SCALES[self.scale].direction} They are taken in bands: {', '.join(self.bands)}."

    def band_of(self, group: str) -> str:
        for band in self.bands:
            first, last = map(int, band.split("-"))
            if group.isdecimal() and first <= int(group) <= last:
                return band
        return group

    def merged(self, outcomes: Outcomes) -> Outcomes:
        """An unknown group stays unknown."""
        names = [self.band_of(group) for group in outcomes.groups]
        bands = sorted(set(names))
        return replace(outcomes, groups=bands, group=np.array([*map(bands.index, names), -1])[outcomes.group])

    def short(self, band: str) -> str:
        """types 5-6"""
        return f"{_PLURALS[self.scale]} {band}" if band in self.bands else self.names.get(band, band)

    def heading(self, band: str) -> str:
        """Types 5-6"""
        return heading(self.short(band)) if band in self.bands else self.short(band)

    def in_words(self, band: str) -> str:
        """types 5-6 (the darkest skin)"""
        if band not in self.bands:
            return f"{self.attribute} {self.short(band)}"
        shade = _BANDS[self.scale][band]
        return self.short(band) + (f" (the {shade} skin)" if shade else "")

    def group_title(self, group: str) -> str:
        return shown_group(group, self.scale, self.names)
