"""Results go to standard output; everything else goes to standard error."""

import json
from typing import Any


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
