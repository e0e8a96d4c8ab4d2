"""`accelerate launch -m fairdisco_hub.train`, which takes the flags of `fairdisco train`."""

import sys

from fairdisco_hub.cli import app


def main() -> None:
    """Accelerate's launcher for TPUs calls this by name, in place of running the module."""
    app.main(["train", *sys.argv[1:]])


if __name__ == "__main__":
    main()
