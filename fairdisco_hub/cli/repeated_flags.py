"""A flag that takes one value is refused when it is given two, where the parser would keep the last."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from fairdisco_hub.errors import FairDiscoError, listing


class OneValueCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A twin whose every flag is repeatable gathers all that was typed, by the parser's own rules.
        twin = copy(self)
        twin.params = [copy(parameter) for parameter in self.params]
        single = [flag for flag in twin.params if isinstance(flag, TyperOption) and not flag.multiple]
        for flag in single:
            flag.multiple = True
        typed = twin.make_parser(ctx).parse_args(list(args))[0]
        for flag in single:
            values = list(dict.fromkeys(typed.get(flag.name or "", ())))
            if len(values) > 1 and flag.secondary_opts:
                raise FairDiscoError(
                    f"{flag.opts[0]} and {flag.secondary_opts[0]} contradict each other. Give one of them."
                )
            if len(values) > 1:
                raise FairDiscoError(
                    f"{flag.opts[0]} takes one value, and was given {listing(map(repr, values))}. "
                    "Give it once."
                )
        return super().parse_args(ctx, args)
