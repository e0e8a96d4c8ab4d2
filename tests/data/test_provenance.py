import shutil

import pandas as pd
import pytest

from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.splits import _read_named
from fairdisco_hub.records.settings import DataOptions
from tests.support import known_datasets as known


def read(data):
    return open_source(data, DataOptions())


@pytest.mark.parametrize("make", [known.pad, known.milk, known.ddi])
def test_headers_alone_do_not_make_a_table_public(tmp_path, make):
    source = read(shutil.copytree(make(tmp_path / "made"), tmp_path / "clinic"))
    about = source.about
    assert (about.name, about.public, about.licence, about.credit) == ("clinic", False, None, None)
    assert source.notes == [] and "private data" in source.read_as
    assert "links" in source.rows


def test_a_subset_is_the_dataset_and_added_rows_make_it_private_under_its_licence():
    def table(ids):
        return pd.DataFrame({"md5hash": ids, "three_partition_label": "benign", "fitzpatrick": 1})

    real = _read_named("fitz-third-v1")["id"][:20].tolist()
    subset, mixed = read(table(real)), read(table([*real, "f" * 32]))
    assert (subset.about.name, subset.about.public) == ("Fitzpatrick17k", True)
    assert (mixed.about.public, mixed.about.licence) == (False, "cc-by-nc-sa-3.0")
    assert mixed.about.name == "DataFrame" and "20 of the 21 rows" in mixed.notes[0]


@pytest.mark.parametrize(("count", "name"), [(656, "DDI"), (60, "DataFrame")])
def test_numbers_that_anyone_might_use_count_only_as_the_whole_table(count, name):
    ids = pd.Series(range(1, count + 1))
    table = pd.DataFrame({"DDI_ID": ids, "DDI_file": ids.map("{:06d}.png".format), "skin_tone": 12})
    about = read(table.assign(malignant=True)).about
    assert (about.name, about.public, about.licence) == (name, name == "DDI", "ddi-research-use")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("fitzpatrick17k", "Fitzpatrick17k"),
        ("reference/fitzpatrick17k-2021.csv", "Fitzpatrick17k"),
        ("milk10k", "MILK10k"),
        ("pad-ufes-20", "PAD-UFES-20"),
        ("reference/tables/scin", "SCIN"),
        ("reference/tables/isic-2019", "ISIC 2019"),
    ],
)
def test_the_real_tables_are_public(shared, place, name):
    source = read(shared / place)
    assert (source.about.name, source.about.public, "given" in source.rows) == (name, True, False)
