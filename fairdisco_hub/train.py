"""`accelerate launch -m fairdisco_hub.train`, which takes the flags of `fairdisco train`."""

import sys

from fairdisco_hub.cli.app import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
