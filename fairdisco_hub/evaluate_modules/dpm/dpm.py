# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Dpm(base.GroupMetric):
    """Demographic parity: the lowest group's prediction rate over the highest's, averaged over classes."""

    only = "dpm"
