"""A `datasets` dataset, from the Hub, from disk or from Python, as a table whose images are files."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from huggingface_hub import metadata_load
from PIL import Image

from fairdisco_hub.data.sources.folders import list_tables
from fairdisco_hub.errors import FairDiscoError, cause_of, listing
from fairdisco_hub.images.cache import store
from fairdisco_hub.images.decoding import decode, png
from fairdisco_hub.records.data import HubDataset
from fairdisco_hub.tables import header_key
from fairdisco_hub.tables.columns import ID_ALIASES, IMAGE_ALIASES

log = logging.getLogger(__name__)


def download(hub_id: str, configuration: str | None, revision: str | None) -> tuple[pd.DataFrame, HubDataset]:
    try:
        builder = _open_builder(hub_id, hub_id, configuration, revision=revision)
        # Where the Hub does not answer, `datasets` takes its latest cached commit, whichever was asked for.
        if revision and builder.name == "cache" and not builder.hash.startswith(revision):
            raise ConnectionError(f"the Hub did not answer, and the cache's latest commit is {builder.hash}")
        builder.download_and_prepare()
        data = builder.as_dataset()
    except FairDiscoError:
        raise
    except Exception as error:  # datasets, the Hub client and its HTTP library each raise their own kinds.
        asked = f"{hub_id}@{revision}" if revision else hub_id
        raise FairDiscoError(
            f"{asked!r} is no folder or file here, and did not load as a Hub dataset ({cause_of(error)}). "
            "Check the name and the connection; a private or gated dataset needs `hf auth login`."
        ) from error
    origin = HubDataset(id=hub_id, configuration=builder.config.name, revision=builder.hash)
    return convert_to_frame(data), origin


def _open_builder(place: str, shown: object, configuration: str | None, **options: Any) -> Any:
    import datasets

    try:
        return datasets.load_dataset_builder(place, configuration, **options)
    except ValueError as error:
        names = datasets.get_dataset_config_names(place, revision=options.get("revision"))
        if configuration in names or (configuration is None and len(names) < 2):
            raise
        lacks = f"no configuration {configuration!r}" if configuration else "no default configuration"
        raise FairDiscoError(
            f"{shown} has {lacks}. It has {listing(names, 12)}. Name one, as in {shown}:{names[0]}."
        ) from error


def list_configurations(folder: Path) -> list[str]:
    """List those that a dataset's README.md declares, as the Hub's repositories do."""
    try:
        return [str(one["config_name"]) for one in (metadata_load(folder / "README.md") or {})["configs"]]
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return []  # Any folder may have a README.


def read_saved(place: Path, shown: Path, configuration: str | None) -> pd.DataFrame | None:
    """Read what `save_to_disk` wrote, Parquet with images inside, or a configuration. Else give None."""
    saved = (place / "dataset_dict.json").is_file() or (
        (place / "state.json").is_file() and any(place.glob("*.arrow"))
    )
    declared = list_configurations(place)
    if configuration and (saved or not declared):
        raise FairDiscoError(
            f"{shown} has no README.md that declares configurations. Leave out ':{configuration}'."
        )
    parquet = next(place.glob("*/*.parquet" if declared else "data/*.parquet"), place)
    # A table at the top is the dataset's own, whatever else its card declares.
    has_several = len(declared) > 1 and not list_tables(place)
    if not (saved or configuration or has_several or _holds_images(parquet)):
        return None
    import datasets

    # Else `datasets` would keep a copy of the photographs in its own cache, which we neither close nor clear.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            if saved:
                data = datasets.load_from_disk(str(place))
            elif place.is_dir():
                builder = _open_builder(str(place.absolute()), shown, configuration, cache_dir=scratch)
                builder.download_and_prepare()
                data = builder.as_dataset()
                if len(declared) > 1 and not configuration:
                    log.info("Reading %s, the default of %s.", builder.config.name, listing(declared, 12))
            else:
                data = datasets.Dataset.from_parquet(str(place), cache_dir=scratch)
        except FairDiscoError:
            raise
        except Exception as error:
            raise FairDiscoError(
                f"{shown} is not a whole saved dataset ({cause_of(error)}). Save it again."
            ) from error
        return convert_to_frame(data)


def convert_to_frame(data: Any) -> pd.DataFrame:
    """Give each example a row, with names for `ClassLabel` numbers, and `split` where there are several."""
    import datasets

    parts = dict(data) if isinstance(data, datasets.DatasetDict) else {"row": data}
    if not parts or not all(isinstance(part, datasets.Dataset) for part in parts.values()):
        raise FairDiscoError(
            f"The data is a {type(data).__name__}. Give a path, a Hub id, a DataFrame or a Dataset."
        )
    frames = []
    for split, part in parts.items():
        # Arrow batches keep images undecoded, so that a URL is not fetched and only a batch is in memory.
        batches = [
            _store_cells(batch.to_pandas(integer_object_nulls=True))
            for batch in part.with_format("arrow").iter(64)
        ]
        frame = pd.concat(batches, ignore_index=True) if batches else pd.DataFrame(columns=part.column_names)
        for column, feature in part.features.items():
            if isinstance(feature, datasets.ClassLabel):
                frame[column] = frame[column].map(dict(enumerate(feature.names)))
        frames.append(frame.assign(split=split) if len(parts) > 1 else frame)
    return _add_ids(pd.concat(frames, ignore_index=True))


def store_images(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn each column of pictures or bytes into one of paths."""
    return _add_ids(_store_cells(frame))


class _StoredPath(str):
    """A stored image's path remembers the name that it had."""

    original: str


def _store_cells(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for position in range(frame.shape[1]):
        cells = frame.iloc[:, position]
        if cells.dtype == object and any(map(_is_image, cells)):
            frame.isetitem(
                position, pd.Series([_store(cell) for cell in cells], index=frame.index, dtype=object)
            )
    return frame


def _is_image(cell: object) -> bool:
    return isinstance(cell, Image.Image | bytes) or (
        isinstance(cell, dict) and set(cell) == {"bytes", "path"}
    )


def _store(cell: Any) -> _StoredPath | None:
    encoded, name = (
        (cell["bytes"], cell["path"] or "")
        if isinstance(cell, dict)
        else (cell, getattr(cell, "filename", ""))
    )
    if isinstance(encoded, Image.Image):
        encoded = png(decode(encoded))
    path = name
    if isinstance(encoded, bytes):
        path = store(encoded)
    if not path:
        return None
    file = _StoredPath(path)
    file.original = Path(name).name
    return file


def _add_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """Give an id to the rows of stored images, which are named by content: the old name, else the place."""
    stored = [
        name
        for name, cells in frame.items()
        if cells.dtype == object and any(isinstance(cell, _StoredPath) for cell in cells)
    ]
    keys = {header_key(column) for column in (*frame.columns, *frame.index.names)}
    if not stored:
        return frame
    if len(stored) == 1 and not keys & set(map(header_key, IMAGE_ALIASES)):
        frame = frame.assign(image=frame[stored[0]])
    if keys & set(map(header_key, ID_ALIASES)):
        return frame
    names = [cell.original if cell else "" for cell in frame[stored[0]]]
    distinct = all(names) and len(set(names)) == len(names)
    return frame.assign(id=names if distinct else [f"row-{number}" for number in range(1, len(frame) + 1)])


def _holds_images(path: Path) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    import pyarrow as pa
    from pyarrow import parquet

    try:
        return any(
            pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
            for kind in parquet.read_schema(path).types
        )
    except (pa.ArrowException, OSError):
        return False  # The table reader says what is wrong with it.
