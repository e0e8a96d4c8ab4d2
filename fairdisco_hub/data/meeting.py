"""The classes in which datasets meet one another, or a model."""

from collections.abc import Sequence

from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.catalog.entry import MALIGNANT, NON_MALIGNANT
from fairdisco_hub.data.prepare import Prepared, prepared_from
from fairdisco_hub.data.survey import Survey
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import label_key


def meet_classes(parts: Sequence[Prepared], onto: Sequence[str] | None = None) -> list[Prepared]:
    """The datasets in the classes `onto`, or else in the finest that they have in common.

    No row changes its split. The `DataInfo` of each, with its digests and notes, follows the new labels.
    """
    surveys = [part.survey for part in parts if part.survey]
    met = meet(surveys, onto)
    for found in met:
        if not (found.used["split"] == "test").any():
            raise FairDiscoError(
                f"No test row of {found.source.about.name} is in any of the classes "
                f"{listing(found.classes)}. Say what its classes count as with --class-map."
            )
    return [prepared_from(found, part.cache) for found, part in zip(met, parts, strict=True)]


def meet(surveys: Sequence[Survey], onto: Sequence[str] | None = None) -> list[Survey]:
    shared = list(onto or _common_classes(surveys))
    met = [found.onto(shared) for found in surveys]
    # A model's classes stay whole. Among datasets, a class that none has is no class.
    classes = shared if onto else [name for name in shared if any(name in found.classes for found in met)]
    return [found.among(classes) for found in met]


def _common_classes(surveys: Sequence[Survey]) -> Sequence[str]:
    own = [{label_key(name): name for name in found.classes} for found in surveys]
    union = {key: name for classes in reversed(own) for key, name in classes.items()}
    if any(len(classes) == len(union) for classes in own):
        return list(union.values())
    for classes in (SHARED_CLASSES, (MALIGNANT, NON_MALIGNANT)):
        if all(None not in found.counterparts(classes).values() for found in surveys):
            return classes
    # Classes that only some datasets have stand apart once the class map has spoken of them.
    spoken = {label_key(name) for found in surveys for name in found.asked}
    if all(key in spoken or all(key in classes for classes in own) for key in union):
        return list(union.values())
    lists = "; ".join(f"{found.source.about.name} has {listing(found.classes, 12)}" for found in surveys)
    strays = [
        name for found in surveys for name, to in found.counterparts(SHARED_CLASSES).items() if to is None
    ]
    stray = next((name for name in strays if name != NON_MALIGNANT), strays[0])
    raise FairDiscoError(
        f"The datasets' classes do not meet: {lists}. Say what each counts as with --class-map "
        f"'{stray}=CLASS' (repeat it, or give a YAML file of such pairs). Known datasets meet in "
        f"{listing(SHARED_CLASSES)}. '{stray}={stray}' keeps a class apart, and '{stray}=' leaves it out."
    )
