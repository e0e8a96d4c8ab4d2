"""All that is shown of some boards is worked out once, here, for the site, the terminal and the JSON."""

from collections.abc import Sequence
from functools import cached_property

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.like_for_like import MethodTrial, compare_methods
from fairdisco_hub.reports.boards.across import Across, look_across
from fairdisco_hub.reports.boards.folders import ModelFolder
from fairdisco_hub.reports.boards.links import Links
from fairdisco_hub.reports.boards.models import Model, gather_models


class Leaderboard:
    def __init__(
        self, boards: list[Board], folders: Sequence[ModelFolder] = (), manual: str | None = None
    ) -> None:
        """Take the boards, the models that can be had, and the manual's address from the first page."""
        self.boards, self.links = boards, Links.of(boards, folders, manual)

    @cached_property
    def models(self) -> list[Model]:
        return gather_models(self.boards, self.links)

    @cached_property
    def methods(self) -> list[MethodTrial]:
        return compare_methods(self.boards)

    @cached_property
    def across(self) -> Across | None:
        return look_across(self.boards, self.links.merged)
