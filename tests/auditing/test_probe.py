import numpy as np
import pytest

from fairdisco_hub.auditing.probe import probe


def run(signal, rows=3000):
    """Group and class go together, and z always holds the class."""
    random = np.random.default_rng(0)
    classes = random.integers(2, size=rows)
    groups = np.where(random.random(rows) < 0.8, classes, 1 - classes)
    z = random.standard_normal((rows, 16))
    z[:, 0] += 5 * classes
    z[:, 1] = signal(groups, z[:, 1])
    half = rows // 2
    return probe(z[:half], classes[:half], groups[:half], z[half:], classes[half:], groups[half:])


def test_the_class_alone_scores_chance():
    found = run(lambda groups, noise: noise)
    assert found.chance == pytest.approx(0.5)
    assert (found.linear, found.nonlinear) == pytest.approx((0.5, 0.5), abs=0.05)


def test_a_shift_is_read_by_both():
    found = run(lambda groups, noise: noise + 2 * groups)
    assert (found.linear, found.nonlinear) == pytest.approx((0.841, 0.841), abs=0.06)  # Phi(1)


def test_equal_means_hide_the_group_from_the_linear_probe_only():
    found = run(lambda groups, noise: np.where(groups, 3 * np.sign(noise), noise / 3))
    assert found.linear < 0.65
    assert found.nonlinear > 0.95


@pytest.mark.parametrize(
    ("test_groups", "reason"),
    [([0, 2, 0, 2], "not in training"), ([0, 0, 1, 1], "no class has test rows in two")],
)
def test_no_score_without_something_to_tell_apart(test_groups, reason):
    z, classes = np.eye(4), np.array([0, 0, 1, 1])
    found = probe(z, classes, np.array([0, 1, 0, 1]), z, classes, np.array(test_groups))
    assert (found.linear, found.nonlinear) == (None, None)
    assert reason in found.reason
