"""Write the digests by which a public dataset's rows are recognised.

    python benchmark/studies/digest_published_ids.py TABLE...

Each TABLE is the whole main table of a dataset whose catalogue entry has `ListedIds`, as downloaded.
"""

import sys

import numpy as np

from fairdisco_hub.data.catalog import find_entry
from fairdisco_hub.data.catalog.entry import DIGESTS, ListedIds, digest_ids
from fairdisco_hub.tables import read_table


def main(paths: list[str]) -> None:
    for path in paths:
        table = read_table(path)
        entry = find_entry(table)
        if entry is None or not isinstance(entry.published, ListedIds):
            raise SystemExit(f"{path} is not the table of a dataset whose ids are listed.")
        digests = np.unique(digest_ids(table.ids(entry.published.header)))
        DIGESTS.mkdir(exist_ok=True)
        np.save(DIGESTS / f"{entry.published.file}.npy", digests)
        print(f"{entry.about.name}: {len(digests):,} digests of {len(table):,} ids")


if __name__ == "__main__":
    main(sys.argv[1:])
