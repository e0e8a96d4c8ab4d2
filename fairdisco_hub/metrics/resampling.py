"""Count tables for test sets that might have been: patients resampled, or their groups permuted.

Patients whose rows are alike are drawn together, so the cost follows the number of distinct patients and
the result does not depend on the order of the rows. With no patient column, each row is a patient.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairdisco_hub.metrics.counts import Counts, Shape, find_cells, tally

DRAWS = 1_000
_FEWEST_DRAWS = 200
_NUMBERS_AT_ONCE = 2_000_000


class Resampled(NamedTuple):
    """One model's counts, and the same for each resample along a leading axis."""

    counts: Counts
    draws: Counts
    clustered: bool
    """Some patient has several rows."""


def resample(
    labels: np.ndarray,
    predictions: Sequence[np.ndarray],
    groups: np.ndarray,
    shape: Shape,
    patients: np.ndarray | None = None,
) -> list[Resampled]:
    """Draw a Poisson bootstrap of the patients, the same for every model, so that they are paired."""
    examples, alike, profiles = _profile_patients([groups, labels, *predictions], patients)
    margins = [
        profiles @ _tabulate_margins(labels[examples], predicted[examples], groups[examples], shape)
        for predicted in predictions
    ]
    random, draws = np.random.default_rng(0), _choose_draws(shape)
    totals = [np.zeros((margin.shape[1], draws), np.float32) for margin in margins]
    for block in _split_draws(draws, profiles.shape[0]):
        weights = random.poisson(np.bincount(alike), (block.stop - block.start, profiles.shape[0]))
        for total, margin in zip(totals, margins, strict=True):
            total[:, block] = margin.T @ weights.T.astype(np.float32)
    return [
        Resampled(tally(labels, predicted, groups, shape), _as_counts(total, shape), len(alike) < len(labels))
        for predicted, total in zip(predictions, totals, strict=True)
    ]


def permute(
    labels: np.ndarray,
    predictions: np.ndarray,
    groups: np.ndarray,
    shape: Shape,
    patients: np.ndarray | None = None,
) -> Counts:
    """Draw counts [draws, groups + 1, classes] with the known groups shuffled within each true class.

    A patient's rows move together. Patients trade groups with those of the same commonest class and about
    as many rows (within a factor of two), which keeps each cell near its size.
    """
    known = groups >= 0
    labels, predictions, groups = labels[known], predictions[known], groups[known]
    # A patient who appears in two groups is two patients here.
    units = np.arange(len(labels)) if patients is None else encode_jointly([patients[known], groups])
    examples, alike, profiles = _profile_patients([labels, predictions], units)
    members = count_members(alike, units, groups, shape[0])
    one_group = _tabulate_margins(
        labels[examples], predictions[examples], np.zeros_like(examples), (0, shape[1])
    )
    margins = (profiles @ one_group).tocsr()
    actual = margins[:, shape[1] : 2 * shape[1]]
    strata = encode_jointly([np.ravel(actual.argmax(axis=1)), np.log2(actual.sum(axis=1)).astype(np.int64)])

    # Seeded by the table. One seed for all would carry its luck into every user's rate of false alarms.
    random, draws = np.random.default_rng(zlib.crc32(members.tobytes())), _choose_draws(shape)
    total = np.zeros((3, shape[0] + 1, shape[1], draws), np.float32)
    for stratum in range(strata.max() + 1):
        chosen = np.flatnonzero(strata == stratum)
        present = np.flatnonzero(members[chosen].any(axis=0))
        observed, margin = members[np.ix_(chosen, present)], margins[chosen]
        used = np.unique(margin.indices)
        part, code = np.divmod(used[:, None], shape[1])
        for block in _split_draws(draws, max(observed.size, len(used) * len(present))):
            size = block.stop - block.start
            tables = shuffle_table(observed, size, random)
            moved = margin[:, used].T @ tables.reshape(len(chosen), -1)
            total[part, present, code, block] += moved.reshape(len(used), len(present), size)
    return _as_counts(total, shape)


def count_members(profiles: np.ndarray, patients: np.ndarray, groups: np.ndarray, width: int) -> np.ndarray:
    """Count patients as [profiles, groups], from each patient's profile and each row's patient and group."""
    group_of = np.zeros(len(profiles), np.int64)
    group_of[patients] = groups
    return np.bincount(profiles * width + group_of, minlength=(profiles.max() + 1) * width).reshape(-1, width)


def shuffle_table(table: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Draw [rows, columns, draws]: tables with the same margins, as a shuffle would give them.

    The rows are halved again and again, and each column's total is dealt between the halves. SciPy's
    `random_table` does this too, but gives negative counts for a single row or column.
    """
    levels = (len(table) - 1).bit_length()
    row_totals = np.pad(table.sum(axis=1), (0, 2**levels - len(table)))
    dealt = np.broadcast_to(table.sum(axis=0)[:, None], (1, table.shape[1], draws))
    for _ in range(levels):
        wanted = row_totals.reshape(len(dealt), 2, -1)[:, 0].sum(axis=1, keepdims=True)
        later, first_half = dealt.sum(axis=1), np.empty(dealt.shape, np.int64)
        for column in range(table.shape[1]):
            later = later - dealt[:, column]
            first_half[:, column] = random.hypergeometric(dealt[:, column], later, wanted)
            wanted = wanted - first_half[:, column]
        dealt = np.stack([first_half, dealt - first_half], axis=1).reshape(-1, *dealt.shape[1:])
    return dealt[: len(table)]


def _profile_patients(
    columns: Sequence[np.ndarray], patients: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Find one row of each kind, each patient's profile, and how many rows of each kind a profile has."""
    kinds = encode_jointly(columns)
    examples = np.zeros(kinds.max() + 1, np.int64)
    examples[kinds] = np.arange(len(kinds))
    owners = np.arange(len(kinds)) if patients is None else encode_jointly([patients])
    # A sum of random 64-bit marks identifies a set of rows in any order.
    marks = np.random.default_rng(0).integers(2**64, size=len(examples), dtype=np.uint64)
    signatures = np.zeros(owners.max() + 1, np.uint64)
    np.add.at(signatures, owners, marks[kinds])
    _, first, alike = np.unique(signatures, return_index=True, return_inverse=True)
    shown = first[alike[owners]] == owners
    entries = np.ones(shown.sum(), np.float32), (alike[owners[shown]], kinds[shown])
    return examples, alike, sparse.csr_array(entries, shape=(len(first), len(examples)))


def encode_jointly(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations of values from 0, in sorted order."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = np.unique(codes * (int(column.max()) + 2) + column, return_inverse=True)[1]
    return codes


def _tabulate_margins(
    labels: np.ndarray, predictions: np.ndarray, groups: np.ndarray, shape: Shape
) -> sparse.csr_array:
    """Give [rows, 3 * cells]: what each row adds to the correct, actual and predicted counts."""
    cells, actual = (shape[0] + 1) * shape[1], find_cells(groups, labels, shape)
    columns = np.concatenate([actual, cells + actual, 2 * cells + find_cells(groups, predictions, shape)])
    amounts = np.concatenate([labels == predictions, np.ones(2 * len(labels))], dtype=np.float32)
    rows = np.tile(np.arange(len(labels)), 3)
    return sparse.csr_array((amounts, (rows, columns)), shape=(len(labels), 3 * cells))


def _as_counts(total: np.ndarray, shape: Shape) -> Counts:
    # The draws lead in the shape but lie last in memory, where NumPy reduces over small axes fastest.
    return Counts(*np.moveaxis(total.reshape(3, shape[0] + 1, shape[1], -1), -1, 1))


def _choose_draws(shape: Shape) -> int:
    return min(DRAWS, max(_FEWEST_DRAWS, _NUMBERS_AT_ONCE // ((shape[0] + 1) * shape[1])))


def _split_draws(draws: int, width: int) -> Iterator[slice]:
    step = max(1, _NUMBERS_AT_ONCE // width)
    return (slice(start, min(start + step, draws)) for start in range(0, draws, step))
