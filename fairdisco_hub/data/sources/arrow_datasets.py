"""A `datasets` dataset, from the Hub, from disk or from Python, as a table whose images are files."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from fairdisco_hub.errors import FairDiscoError, cause_of
from fairdisco_hub.images.cache import store
from fairdisco_hub.images.decoding import decode, png
from fairdisco_hub.tables import header_key
from fairdisco_hub.tables.columns import ID_ALIASES, IMAGE_ALIASES


def download(hub_id: str) -> pd.DataFrame:
    import datasets

    try:
        data = datasets.load_dataset(hub_id)
    except Exception as error:  # datasets, the Hub client and its HTTP library each raise their own kinds.
        raise FairDiscoError(
            f"{hub_id!r} is no folder or file here, and did not load as a Hub dataset ({cause_of(error)}). "
            "Check the name and the connection; a private or gated dataset needs `hf auth login`."
        ) from error
    return convert_to_frame(data)


def read_saved(place: Path) -> pd.DataFrame | None:
    """Read what `save_to_disk` wrote, or Parquet with images inside. Give None for anything else."""
    saved = (place / "dataset_dict.json").is_file() or (
        (place / "state.json").is_file() and any(place.glob("*.arrow"))
    )
    parquet = next(place.glob("data/*.parquet"), None) if place.is_dir() else place
    if not saved and not (parquet and _holds_images(parquet)):
        return None
    import datasets

    # Else `datasets` would keep a copy of the photographs in its own cache, which we neither close nor clear.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            if saved:
                data = datasets.load_from_disk(str(place))
            elif place.is_dir():
                data = datasets.load_dataset(str(place.absolute()), cache_dir=scratch)
            else:
                data = datasets.Dataset.from_parquet(str(place), cache_dir=scratch)
        except Exception as error:
            raise FairDiscoError(
                f"{place} is not a whole saved dataset ({cause_of(error)}). Save it again."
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
