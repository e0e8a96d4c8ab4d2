import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from fairdisco_hub.metrics.novelty import Cloud, find_limit, fit_cloud


def test_the_distance_is_mahalanobis():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(6, 2)))[0].T
    centre, z = random.normal(size=6), random.normal(size=(5, 6))
    covariance = axes.T @ np.diag([9 - 0.5, 4 - 0.5]) @ axes + 0.5 * np.eye(6)
    expected = [mahalanobis(row / np.sqrt(row @ row), centre, np.linalg.inv(covariance)) for row in z]
    assert Cloud(centre, axes, np.array([9, 4, 0.5])).distances(z) == pytest.approx(expected)


def test_a_rare_group_is_no_stranger_than_a_common_one():
    random = np.random.default_rng(0)

    def draw(common, rare):
        groups = np.repeat([0, 1], [common, rare])
        return random.normal(size=(len(groups), 20)) + 6 * np.eye(20)[groups], groups

    cloud = fit_cloud(*draw(9000, 450))
    limit = find_limit(cloud.distances(draw(4000, 200)[0]))
    z, groups = draw(5000, 5000)
    flagged = cloud.distances(z) > limit
    assert [flagged[groups == group].mean() for group in (0, 1)] == pytest.approx([0.02, 0.02], abs=0.01)


@given(st.integers(49, 400), st.integers(0, 99))
def test_at_most_two_in_a_hundred_lie_beyond_the_limit_of_the_others(count, seed):
    distances = np.random.default_rng(seed).random(count + 1)
    beyond = sum(one > find_limit(np.delete(distances, place)) for place, one in enumerate(distances))
    assert beyond == (count + 1) // 50


def test_identical_rows_give_finite_distances():
    cloud = fit_cloud(np.ones((40, 8)), np.zeros(40))
    near, far = cloud.distances(np.array([[1.0] * 8, [0.0] * 8]))
    assert near < far < np.inf
