"""Is the group still in z? Fresh classifiers try to read it from the features, within each class.

Class and skin type go together, so even a perfect classifier's z gives skin type away. The probes are
therefore fitted with every class-by-group cell weighted equally, and scored by the balanced accuracy
within each true class, averaged over the classes. A z that holds only the class then scores chance.
"""

import warnings

import numpy as np
import pandas as pd

from fairdisco_hub.records.result import Probe

_HIDDEN_UNITS = 64
_NONLINEAR_STEPS = 600
_BATCH = 128


def probe(
    train_z: np.ndarray,
    train_classes: np.ndarray,
    train_groups: np.ndarray,
    test_z: np.ndarray,
    test_classes: np.ndarray,
    test_groups: np.ndarray,
    seed: int = 0,
) -> Probe:
    """Probe features [rows, width] for the group. Classes and groups are codes, and -1 is unknown."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler

    fitted = train_groups >= 0
    if not np.isin(test_groups[test_groups >= 0], train_groups).all():
        return Probe(reason="the test split has groups that were not in training")
    # A class with test rows in one group only says nothing about telling groups apart.
    scored = (test_groups >= 0) & (_count_groups_in_class(test_classes, test_groups) > 1)
    if not scored.any():
        return Probe(reason="no class has test rows in two groups")
    if not (np.isfinite(train_z).all() and np.isfinite(test_z).all()):
        return Probe(reason="the features are not finite")

    groups, weights = train_groups[fitted], 1 / _count_cells(train_classes[fitted], train_groups[fitted])
    scaler = StandardScaler()
    features = scaler.fit_transform(train_z[fitted].astype(np.float32))
    held_out = scaler.transform(test_z[scored].astype(np.float32))
    classes, truth = test_classes[scored], test_groups[scored]
    choices = _count_groups_in_class(classes, truth)
    shares = 1 / (_count_cells(classes, truth) * choices * len(np.unique(classes)))

    epochs = -(-_NONLINEAR_STEPS * _BATCH // len(groups))
    linear = LogisticRegression(C=10 / features.shape[1], max_iter=60)
    nonlinear = MLPClassifier(
        (_HIDDEN_UNITS,),
        batch_size=min(_BATCH, len(groups)),
        learning_rate_init=3e-3,
        max_iter=min(epochs, 200),
        random_state=seed % 2**32,
    )
    # Each test row chooses among the groups that its class has, so that any blind guess scores chance.
    offered = np.zeros((classes.max() + 1, groups.max() + 1), bool)
    offered[classes, truth] = True

    def score(classifier: LogisticRegression | MLPClassifier) -> float:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(features, groups, sample_weight=(weights / weights.mean()).astype(np.float32))
        odds = np.where(offered[classes][:, classifier.classes_], classifier.predict_proba(held_out), -1)
        return min(float(shares @ (classifier.classes_[odds.argmax(axis=1)] == truth)), 1.0)

    return Probe(linear=score(linear), nonlinear=score(nonlinear), chance=float(shares @ (1 / choices)))


def _count_cells(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return pd.Series(groups).groupby([classes, groups]).transform("size").to_numpy()


def _count_groups_in_class(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count, for each row, the known groups that have a row of its class."""
    return pd.Series(groups).where(groups >= 0).groupby(classes).transform("nunique").to_numpy()
