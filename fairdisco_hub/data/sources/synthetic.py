"""Lesion-like pictures on six skin tones, made from a seed, with a planted link between tone and class.

The class shows in the lesion's form: one smooth spot, a large mottled blot, or a scatter of small ones.
Some lesions are drawn in another class's form or are faint, so the tone is a tempting shortcut.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydantic import Field

from fairdisco_hub.data.columns import COLUMN_OPTIONS, NO_COLUMN
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import cache_folder, write_file
from fairdisco_hub.images.cache import map_on_every_core
from fairdisco_hub.images.decoding import is_sound_png, png
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables.diagnoses import (
    BASAL_CELL_CARCINOMA,
    BENIGN_KERATOSIS,
    MELANOMA,
    NAEVUS,
    NOT_NEOPLASTIC,
)

CLASSES = ("benign", "malignant", "non-neoplastic")
_KINDS = dict(
    zip(
        CLASSES,
        [(NAEVUS, BENIGN_KERATOSIS), (MELANOMA, BASAL_CELL_CARCINOMA), (NOT_NEOPLASTIC,)],
        strict=True,
    )
)
SIDE = 64
_TONES = np.array(
    [[246, 219, 200], [232, 194, 165], [208, 162, 124], [172, 123, 86], [128, 86, 58], [86, 58, 42]]
)
_FAVOURED = np.array([1, 1, 0, 0, 2, 2])
"""The class that the link favours in each skin type."""
_MISDRAWN = 0.06
_Y, _X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j].astype(np.float32)


class Variant(Strict):
    """With link s, a tone's favoured class has the share 1/3 + 2s/3, and the other two share the rest."""

    n: int = Field(900, ge=30, le=200_000)
    seed: int = Field(0, ge=0)
    link: float = Field(0.5, ge=0, le=1)
    test_link: float | None = Field(None, ge=0, le=1)
    diagnoses: bool = False
    """Give the rows of each class its kinds of diagnosis in turn. The pictures do not show them."""


def make_synthetic_source(text: str, options: DataOptions) -> Source:
    """Draw `synthetic`, or a variant such as `synthetic:n=2000,seed=1,link=0.8,test_link=0`."""
    settings = [setting.partition("=") for setting in text.partition(":")[2].split(",") if setting]
    given = {name.strip(): value.strip() for name, _, value in settings}
    variant = Variant.validate_fields(
        given, f"{text!r} (its settings are n, seed, link, test_link and diagnoses)"
    )
    for name in ("images", *COLUMN_OPTIONS):
        if getattr(options, name) not in (None, NO_COLUMN):
            raise FairDiscoError(f"synthetic has no table or folder. Leave out --{name.replace('_', '-')}.")
    if options.classes not in (None, len(CLASSES)):
        raise FairDiscoError("synthetic has three classes. Leave out --classes.")

    rows = _make_rows(variant)
    if variant.diagnoses:
        turns = zip(rows["label"], rows.groupby("label").cumcount(), strict=True)
        rows["diagnosis"] = [_KINDS[label][turn % len(_KINDS[label])] for label, turn in turns]
    if options.protocol != "in-domain" or options.split is not None:
        rows = rows.drop(columns="given", errors="ignore")
    labels, tones = rows["label"].map(CLASSES.index).tolist(), rows["group"].map(int).tolist()

    def write(number: int) -> Path:
        return _write_picture(variant.seed, number, labels[number], tones[number])

    rows["path"] = list(map_on_every_core("Drawing", write, range(variant.n)))
    changed = ",".join(f"{name}={value}" for name, value in variant.model_dump(exclude_defaults=True).items())
    about = DatasetIdentity(
        f"synthetic:{changed}".rstrip(":"), licence="apache-2.0", public=True, synthetic=True
    )
    return Source(rows, about, table=pd.DataFrame(index=rows.index))


def _make_rows(variant: Variant) -> pd.DataFrame:
    if variant.test_link in (None, variant.link):
        rows = _fill_cells(variant.n, variant.link)
    else:
        # The test rows follow another law, so no rule can find them afterwards: the table names them.
        # Whole rounds of the 18 cells make tone and class exactly independent at test_link=0.
        test = max(18, round(variant.n / 5 / 18) * 18)
        validation = (variant.n - test) // 8
        parts = {
            "train": _fill_cells(variant.n - test - validation, variant.link),
            "validation": _fill_cells(validation, variant.link),
            "test": _fill_cells(test, variant.test_link or 0),
        }
        rows = pd.concat([part.assign(given=split) for split, part in parts.items()], ignore_index=True)
    # The seed is in the id, because another seed draws other pictures and must be another test set.
    ids = [f"synthetic-{variant.seed}-{number:06d}" for number in range(variant.n)]
    return rows.assign(id=ids, image=ids, stratum=rows["label"], condition=rows["label"])


def _fill_cells(count: int, link: float) -> pd.DataFrame:
    """Fill the cells by quota, not by chance, so that the link is as strong as stated."""
    shares = ((1 - link) / 3 + link * (np.arange(3) == _FAVOURED[:, None])) / 6
    cells = np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)
    return pd.DataFrame({"label": np.array(CLASSES)[cells % 3], "group": (cells // 3 + 1).astype(str)})


def _write_picture(seed: int, number: int, label: int, skin_type: int) -> Path:
    path = cache_folder().absolute() / "synthetic-v1" / str(seed) / f"{number}-{label}-{skin_type}.png"
    if not is_sound_png(path):
        write_file(path, png(draw(np.random.default_rng([seed, number]), label, skin_type)), durable=False)
    return path


def draw(random: np.random.Generator, label: int, skin_type: int) -> Image.Image:
    """Draw one picture. The lesion darkens the skin by a factor, so its form is the same on every tone."""
    form = int(random.integers(3)) if random.random() < 1.5 * _MISDRAWN else label
    lesion = (_draw_spot, _draw_blot, _draw_scatter)[form](random) * random.uniform(0.45, 1)
    skin = _TONES[skin_type - 1] * random.uniform(0.94, 1.04) + random.normal(0, 2.5, 3)
    light = 1 + 0.05 * (random.normal() * _X + random.normal() * _Y) + 0.02 * _mottle(random, 8)
    absorbed = np.array([0.55, 0.68, 0.66]) + random.normal(0, 0.03, 3)
    noise = random.normal(0, 2, (SIDE, SIDE, 1))
    pixels = skin * light[..., None] * (1 - lesion[..., None] * absorbed) + noise
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _draw_disc(centre: np.ndarray, radius: float | np.ndarray, edge: float) -> np.ndarray:
    return ((radius - np.hypot(_X - centre[0], _Y - centre[1])) / edge + 0.5).clip(0, 1)


def _mottle(random: np.random.Generator, cells: int) -> np.ndarray:
    coarse = Image.fromarray(random.normal(size=(cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _draw_spot(random: np.random.Generator) -> np.ndarray:
    return _draw_disc(random.uniform(-0.15, 0.15, 2), random.uniform(0.18, 0.34), 0.12)


def _draw_blot(random: np.random.Generator) -> np.ndarray:
    outline = random.uniform(0.42, 0.62) + 0.11 * _mottle(random, 7)
    shape = _draw_disc(random.uniform(-0.12, 0.12, 2), outline, 0.05)
    return shape * (0.9 + 0.25 * _mottle(random, 12)).clip(0.3, 1.2)


def _draw_scatter(random: np.random.Generator) -> np.ndarray:
    centres = random.uniform(-0.8, 0.8, (random.integers(9, 20), 2))
    return np.max([_draw_disc(centre, random.uniform(0.06, 0.11), 0.05) for centre in centres], axis=0)
