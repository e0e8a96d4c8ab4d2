"""Peak memory of the search for duplicates over random embeddings, on Linux. It takes a few minutes.

python benchmark/speed/neighbour_memory.py [EMBEDDINGS]
"""

import argparse
from pathlib import Path

import numpy as np

from fairdisco_hub.duplicates.by_embedding import NEIGHBOURS, WIDTH, find_nearest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("embeddings", nargs="?", type=int, default=100_000)
    count = parser.parse_args().embeddings
    vectors = np.random.default_rng(0).standard_normal((count, WIDTH), dtype=np.float32)
    vectors[-1] = vectors[0]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    positions, _ = find_nearest(vectors, NEIGHBOURS)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print(f"{count:,} embeddings of {WIDTH}: peak {peak:,.0f} MiB")
    print(f"The one planted copy was {'found' if positions[0, 0] == count - 1 else 'missed'}.")


if __name__ == "__main__":
    main()
