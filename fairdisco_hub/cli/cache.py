"""`fairdisco cache`"""

from typing import Annotated

from typer import Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete all that is cached. Other files in its folder stay.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List or clear the cache, which holds copies of the photographs that were read."""
    from fairdisco_hub.images.cache_contents import clear_cache, list_cache

    contents = clear_cache() if clear else list_cache()
    total = f"{sum(contents.files.values()):,} files ({sum(contents.bytes.values()) / 1e6:,.1f} MB)"
    if json:
        print_json(vars(contents) | {"folder": str(contents.folder)})
        return
    if not contents.files:
        print(f"The cache {contents.folder} is empty.")
    elif clear:
        print(f"Deleted {total} from the cache {contents.folder}.")
    else:
        print(f"The cache {contents.folder} holds {total}. `fairdisco cache --clear` deletes them.")
    for name, count in contents.files.items():
        print(f"{count:>11,} files {contents.bytes[name] / 1e6:>10,.1f} MB  {name}")
