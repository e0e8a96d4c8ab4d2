# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Eodd(base.GroupMetric):
    """The mean gap in true-positive and false-positive rates between types 1-3 and 4-6, or two groups."""

    only = "eodd"
