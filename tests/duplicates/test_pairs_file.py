import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.duplicates.by_embedding import COLUMNS
from fairdisco_hub.duplicates.pairs_file import write_duplicates


def pairs(*names):
    return pd.DataFrame([[*name, *[1] * 9] for name in names], columns=COLUMNS)


def test_a_second_search_keeps_a_pair_that_the_user_added(folder, cli):
    path = folder / "duplicates.csv"
    search = ("data", folder, "--find-duplicates", path, "--exact-only")
    assert cli(*search).code == 0
    path.write_text(edited := path.read_text() + "001.png,002.png\n")
    assert (cli(*search).code, path.read_text()) == (0, edited)


def test_added_annotated_and_deleted_pairs_stay_so(tmp_path):
    path = tmp_path / "duplicates.csv"
    write_duplicates(pairs("ab", "cd", "ef"), path)
    edited = pd.read_csv(path).assign(note=["seen, twice", "", ""]).drop(index=1).to_csv(index=False) + "x,y"
    path.write_text(edited)
    write_duplicates(pairs("ab"), path)  # As a search for exact copies only.
    assert path.read_text() == edited
    assert write_duplicates(pairs("ba", "cd", "ef", "gh"), path)["a"].tolist() == ["b", "e", "g"]
    assert path.read_text() == edited + "\ng,h,1,1,1,1,1,1,1,1,1,\n"


def test_without_its_history_a_file_that_lacks_a_pair_is_left_alone(tmp_path):
    path = tmp_path / "duplicates.csv"
    pairs("ab").to_csv(path, index=False)
    with pytest.raises(FairDiscoError, match="whether you deleted them"):
        write_duplicates(pairs("ab", "cd"), path)
    assert pd.read_csv(path)["a"].tolist() == ["a"]
