"""Sets of flags that are declared once, as a TypedDict, and taken by a command as one parameter."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints, is_typeddict


def with_flag_sets(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a parameter for each key of each TypedDict that it takes.

    Such flags default to None. The command receives a dict of those that were given.
    """
    sets: dict[str, dict[str, Any]] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_typeddict(parameter.annotation):
            sets[name] = get_type_hints(parameter.annotation, include_extras=True)
            parameters += [
                inspect.Parameter(flag, parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                for flag, annotation in sets[name].items()
            ]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def flat(**values: Any) -> None:
        given = {
            name: {flag: value for flag in flags if (value := values.pop(flag)) is not None}
            for name, flags in sets.items()
        }
        command(**values, **given)

    flat.__doc__ = command.__doc__
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
