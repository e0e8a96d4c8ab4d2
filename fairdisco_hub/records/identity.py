"""What makes two test sets one: their rows and, unless they are public, their pictures. Never their names."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.result import Overlap

SHOWN_DIGITS = 6


class Identities:
    """The identities of the test sets that some records name.

    An earlier release stored no digest of the test pictures. Its `digest` covers every file in use, so such
    a record has the pictures of any later one with that digest, and otherwise is known by the digest itself.
    """

    def __init__(self, data: Iterable[DataInfo]) -> None:
        self._data = list(data)
        self._later = {one.digest: one for one in self._data if one.pictures_digest}
        self._earlier_pools: dict[str | None, set[str | None]] = defaultdict(set)
        for one in self._data:
            if not one.pictures_digest and (later := self._later.get(one.digest)):
                self._earlier_pools[one.pool_digest].add(later.pool_pictures_digest)

    def of_test_set(self, data: DataInfo) -> str:
        """Identify the test rows. For public data this is `test_digest`."""
        if data.public:
            return data.test_digest
        if pictures := self._pictures(data):
            return _join(data.test_digest, pictures)
        known = {self._pictures(one) for one in self._data if one.test_digest == data.test_digest} - {None}
        return _join(data.test_digest, known.pop() if len(known) == 1 else None)

    def _pictures(self, data: DataInfo) -> str | None:
        pictures = data.pictures_digest or self._later.get(data.digest, data).pictures_digest
        # Under a given split, one test set goes with any training rows, and `digest` would set those apart.
        return pictures or (None if data.split else data.digest)

    def of_pool(self, data: DataInfo) -> str:
        """Identify all five folds' test rows together, or the test rows where there are no folds."""
        if data.pool_digest is None:
            return self.of_test_set(data)
        if data.public or data.pictures_digest:
            return _join(data.pool_digest, data.pool_pictures_digest)
        matches = self._earlier_pools[data.pool_digest]
        return _join(data.pool_digest, next(iter(matches)) if len(matches) == 1 else None)

    def title(self, data: DataInfo) -> str:
        """Name the data, with the start of its identity where other private data has that name too."""
        pool = self.of_pool(data)
        namesakes = (one for one in self._data if one.name == data.name)
        if data.public or all(self.of_pool(one) == pool for one in namesakes):
            return data.name
        return f"{data.name} ({pool[:SHOWN_DIGITS]})"


def differ_in_pictures(one: DataInfo, other: DataInfo) -> bool:
    """Say whether two private test sets with equal rows are known to hold different files."""
    if one.test_digest != other.test_digest or one.public or other.public:
        return False
    if one.pictures_digest and other.pictures_digest:
        return one.pictures_digest != other.pictures_digest
    return one.sizes == other.sizes and not one.split and one.digest != other.digest


def is_unseen_namesake(data: DataInfo, overlap: Overlap | None) -> bool:
    """Say whether private data is not the model's own, whatever its name: it trained on none of the table."""
    return not data.public and data.protocol == "all" and not data.split and overlap == Overlap(images=0)


def _join(rows: str, pictures: str | None) -> str:
    return hashlib.sha256(f"{rows} {pictures}".encode()).hexdigest() if pictures else rows
