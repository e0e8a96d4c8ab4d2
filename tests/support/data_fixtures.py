import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def picture(number):
    """A small picture whose colour says which it is."""
    return Image.new("RGB", (12, 10), (number % 256, number // 256, 77))


def save_pictures(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(picture(number)))


def numbers_shown(prepared):
    """For each row, the number of the `picture` that it was given."""
    pixels = prepared.read(range(len(prepared.rows)))[:, 0, 0].astype(int)
    return (pixels[:, 0] + 256 * pixels[:, 1]).tolist()


class Tiny:
    key = "tiny"
    shape = (4, 4, 3)

    def __call__(self, image):
        return np.asarray(image.resize((4, 4)))


@pytest.fixture
def rows():
    """Sixty rows: ten of each skin type, half of them benign."""
    return pd.DataFrame(
        {
            "image": [f"{number:03d}.png" for number in range(60)],
            "label": ["benign", "malignant"] * 30,
            "skin_type": [str(number // 10 + 1) for number in range(60)],
        }
    )


@pytest.fixture
def folder(tmp_path, rows):
    """`rows` as `clinic/table.csv`, beside `clinic/images/`."""
    save_pictures(tmp_path / "clinic" / "images", rows["image"])
    rows.to_csv(tmp_path / "clinic" / "table.csv", index=False)
    return tmp_path / "clinic"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRDISCO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def decodes(monkeypatch):
    """Grows by one for each image that is decoded."""
    from fairdisco_hub.images import decoding

    calls, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda source: calls.append(1) or decode(source))
    return calls


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    rng = np.random.default_rng(0)
    for index, size in enumerate([(97, 61), (60, 83), (54, 54), (30, 200)]):
        coarse = Image.fromarray(rng.integers(0, 256, (9, 9, 3), dtype=np.uint8))
        coarse.resize(size).save(folder / f"{index}.png")
    return folder
