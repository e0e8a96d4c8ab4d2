import pytest

from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import save_pictures


def missing(folder, table):
    table.to_csv(folder / "table.csv", index=False)
    paths = open_source(folder, DataOptions()).rows["path"]
    return paths.index[paths.isna()].tolist()


@pytest.mark.parametrize("written", ["images/{}.jpg", "{}.jpg", "C:/export/images/{}.jpg"])
@pytest.mark.parametrize("other", ["masks/{}.png", "thumbnails/{}.jpg", "drawn/{}.png", "{}.png"])
@pytest.mark.parametrize("others", [range(60), [7]])
def test_no_other_file_stands_in_for_a_missing_photograph(tmp_path, rows, written, other, others):
    save_pictures(tmp_path, [*(f"images/{n}.jpg" for n in range(60) if n != 7), *map(other.format, others)])
    assert missing(tmp_path, rows.assign(image=[written.format(n) for n in range(60)])) == [7]


def test_a_mask_beside_each_photograph_does_not_stand_in(tmp_path, rows):
    save_pictures(tmp_path, [*(f"{n}.jpg" for n in range(60) if n != 7), *(f"{n}.png" for n in range(60))])
    assert missing(tmp_path, rows.assign(image=[f"{n}.jpg" for n in range(60)])) == [7]


@pytest.mark.parametrize("written", ["{n}.jpg", "{n}", "/export/p{n}/{n}.jpg"])
def test_another_patients_file_does_not_stand_in(tmp_path, rows, written):
    save_pictures(tmp_path, [f"p{8 if n == 7 else n}/{n}.jpg" for n in range(60)])
    table = rows.assign(image=[written.format(n=n) for n in range(60)], MRN=[f"P{n}" for n in range(60)])
    assert missing(tmp_path, table) == [7]


def test_converted_files_are_found_under_their_old_extension(tmp_path, rows):
    save_pictures(tmp_path, [f"part{n % 3}/{n:03d}.jpg" for n in range(60)])
    assert missing(tmp_path, rows) == []
