"""Put a test of robustness on a merged model's card, from the rows that each of its members held out.

python benchmark/robustness.py MODEL --folds RUNS --data DATA
"""

import argparse
import logging
import sys
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.reports.robustness import tabulate_robustness
from fairdisco_hub.reports.table import format_text
from fairdisco_hub.scoring.inference import Compute
from fairdisco_hub.scoring.robustness import DEFAULT_SAMPLE, add_robustness_out_of_fold


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="the folder from `fairdisco merge`")
    parser.add_argument("--folds", type=Path, nargs="+", required=True, help="the runs, or their folder")
    parser.add_argument("--data", required=True, help="one of the datasets that they were trained on")
    parser.add_argument("--robustness-sample", type=int, default=DEFAULT_SAMPLE)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fairdisco_hub").setLevel(logging.INFO)
    try:
        compute = Compute(given.device, given.precision, batch_size=32)
        found = add_robustness_out_of_fold(
            given.model, given.folds, given.data, compute, given.robustness_sample
        )
    except FairDiscoError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    print(format_text(tabulate_robustness(found)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
