"""The one rule that turns scores into a predicted class."""

import numpy as np


def decide(scores: np.ndarray, positive: int | None = None, threshold: float | None = None) -> np.ndarray:
    """[rows, classes] to each row's class, [rows]: the likeliest, and of equals the first.

    With a threshold, a row is of the class `positive` exactly when its probability for that class reaches
    the threshold, and is otherwise of the likeliest other class.
    """
    if positive is None or threshold is None:
        return scores.argmax(axis=1)
    others = np.where(np.arange(scores.shape[1]) == positive, -np.inf, scores)
    return np.where(scores[:, positive] >= threshold, positive, others.argmax(axis=1))
