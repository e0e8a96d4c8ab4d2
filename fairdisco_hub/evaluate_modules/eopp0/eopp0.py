# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Eopp0(base.GroupMetric):
    """The gap in true-negative rate between types 1-3 and 4-6, or two groups, averaged over classes."""

    only = "eopp0"
