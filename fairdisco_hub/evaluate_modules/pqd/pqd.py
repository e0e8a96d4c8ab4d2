# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Pqd(base.GroupMetric):
    """Predictive quality disparity: the lowest group's accuracy over the highest's."""

    only = "pqd"
