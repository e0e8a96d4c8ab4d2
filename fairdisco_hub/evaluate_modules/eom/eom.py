# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Eom(base.GroupMetric):
    """Equality of opportunity: the lowest group's recall over the highest's, averaged over classes."""

    only = "eom"
