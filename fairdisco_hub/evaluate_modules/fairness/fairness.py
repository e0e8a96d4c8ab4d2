# Only the module is imported: `evaluate.load` runs the first metric class that it finds here.
from fairdisco_hub.evaluate_modules import base


class Fairness(base.GroupMetric):
    """PQD, DPM, EOM, Eopp0, Eopp1, Eodd, the equalised-odds gap, macro F1, and the accuracies."""
