"""Results go to standard output; everything else goes to standard error."""

import json
from typing import Any

from rich.console import Console

# Markup is off, so that a label such as "[bold]" stays text.
STDOUT = Console(markup=False, highlight=False, emoji=False)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
