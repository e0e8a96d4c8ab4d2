import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data import protocols, splits
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.protocols import assign, digest_rows, find_clusters
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.records.settings import PROTOCOLS, SPLITS, DataOptions

NAMED = Path(splits.__file__).with_name("named_splits") / "fitz-third-v1.csv"


def table(cells):
    """From (class, skin type, unit) for each row."""
    rows = pd.DataFrame(cells, columns=["stratum", "group", "unit"]).astype(str)
    return rows.assign(id=[f"image {number}" for number in range(len(rows))], condition=rows["stratum"])


def even_table(each):
    return table(
        [(label, group, f"{label}{group}{n}") for label in "ab" for group in "123456" for n in range(each)]
    )


def split_table(data, **options):
    options = DataOptions(**options)
    return splits.split_rows(open_source(data, options), options).rows.set_index("id")["split"]


tables = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(1, 6), st.integers(0, 60)), min_size=1, max_size=80
).map(table)


@given(tables)
def test_five_folds_test_every_row_once(rows):
    splits = np.array([assign(rows, "in-domain", fold) for fold in range(5)])
    assert ((splits == "test").sum(axis=0) == 1).all()
    assert set(splits.ravel()) <= set(SPLITS)


@given(
    tables,
    st.sampled_from([*(("in-domain", fold) for fold in range(5)), *((f"out-domain-{x}", 0) for x in "abc")]),
)
def test_a_unit_stays_on_one_side_whatever_the_row_order(rows, choice):
    rows["split"] = assign(rows, *choice)
    assert (rows[rows["split"].isin(SPLITS)].groupby("unit")["split"].nunique() == 1).all()
    shuffled = rows.sample(frac=1, random_state=0)
    assert assign(shuffled, *choice).tolist() == shuffled["split"].tolist()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_protocol_puts_a_row_on_two_sides(folder, protocol):
    prepared = prepare(folder, DataOptions(protocol=protocol))
    assert prepared.rows["id"].tolist() == [f"{number:03d}.png" for number in range(60)]
    assert sum(prepared.info.sizes.values()) == 60
    assert (prepared.info.sizes["validation"] == 0) == protocol.startswith(("paper", "all"))


@pytest.mark.parametrize("fold", range(5))
def test_every_cell_is_split_70_10_20(fold):
    rows = even_table(20)
    counts = pd.crosstab([rows["stratum"], rows["group"]], assign(rows, "in-domain", fold))
    assert counts[list(SPLITS)].drop_duplicates().to_numpy().tolist() == [[14, 2, 4]]


def test_the_rule_is_the_documented_one():
    rows = table([("a", 1, number) for number in range(10)])
    order = sorted(rows["id"], key=lambda name: hashlib.sha256(name.encode()).digest())
    split = dict(zip(rows["id"], assign(rows, "in-domain"), strict=True))
    assert [split[name] for name in order] == ["test", "validation", *["train"] * 3, "test", *["train"] * 4]


def test_out_domain_drops_what_would_leak_or_cannot_be_learnt():
    extra = table([("a", 1, "patient"), ("a", 6, "patient"), ("rare", 5, "alone")]).assign(id=[*"xyz"])
    rows = pd.concat([even_table(4), extra], ignore_index=True)
    rows["split"] = assign(rows, "out-domain-a")
    assert rows["split"].tail(3).tolist() == [protocols.REACHES_TEST, "test", protocols.ONE_SIDED]
    assert rows["split"][:-3].value_counts().to_dict() == {"test": 32, "train": 14, "validation": 2}
    assert set(rows["group"][rows["split"] == "test"]) == set("3456")
    assert assign(rows, "paper-out-domain-a")[-3:].tolist() == ["train", "test", protocols.ONE_SIDED]


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(SPLITS)), min_size=1, max_size=30))
def test_a_given_split_keeps_only_the_latest_side_of_each_unit(cells):
    rows = pd.DataFrame(cells, columns=["unit", "split"])
    kept = protocols.keep_apart(rows, rows["split"].to_numpy(dtype=object))
    for (unit, split), fate in zip(cells, kept, strict=True):
        latest = max((side for other, side in cells if other == unit), key=SPLITS.index)
        assert fate == (split if split == latest else f"patient or duplicate on the {latest} side")


def test_protocols_that_cannot_apply_say_why():
    with pytest.raises(FairDiscoError, match="splits by skin type, and the groups are female, male"):
        assign(table([("a", "female", 0), ("a", "male", 1)]), "out-domain-a")
    with pytest.raises(FairDiscoError, match=r"rarest are b \(1\)"):
        assign(table([("a", 1, 0)] * 9 + [("b", 1, 1)]), "paper-in-domain")
    for options, message in [
        ({"protocol": "indomain"}, "Did you mean 'in-domain'"),
        ({"fold": 5}, "no fold 5"),
        ({"fold": 1, "protocol": "all"}, "has no folds"),
    ]:
        with pytest.raises(FairDiscoError, match=message):
            DataOptions.from_arguments(**options)


def test_clusters_follow_chains_of_links():
    assert find_clusters([*"abcde"], [("e", "unlisted"), ("d", "b"), ("unlisted", "d")]) == [*"abcbb"]


def test_the_digest_is_of_ids_labels_and_groups_in_any_order():
    digest = hashlib.sha256(json.dumps([["a", "benign", "1"], ["b", "malignant", "2"]]).encode()).hexdigest()
    assert digest_rows("ba", ["Malignant", "benign"], [2, "1"]) == digest
    assert digest_rows("ab", ["malignant", "benign"], "12") != digest


def test_the_named_split_never_changes():
    assert (
        hashlib.sha256(NAMED.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        == "a46e524d320d18817c8b4c2a3a70ad365f2a764d7380b5f492742046a8fff446"
    )


def test_the_named_split_is_whole_and_leak_free():
    named = pd.read_csv(NAMED, comment="#")
    assert named["id"].nunique() == len(named) == 5489
    assert (named.fillna({"validates": -1}).groupby("cluster")[["fold", "validates"]].nunique() == 1).all(
        axis=None
    )
    assert (named["fold"] != named["validates"]).all()


def test_the_named_split_picks_its_rows_from_a_larger_table():
    named = pd.read_csv(NAMED, comment="#").set_index("id")
    ids = ["f" * 32, *named.index[::-1]]
    frame = pd.DataFrame({"md5hash": ids, "three_partition_label": "benign", "fitzpatrick": 1})
    split = split_table(frame, split="fitz-third-v1", fold=3)
    assert split["f" * 32] == "not in the split"
    assert set(split.index[split == "test"]) == set(named.index[named["fold"] == 3])
    assert set(split.index[split == "validation"]) == set(named.index[named["validates"] == 3])


@pytest.mark.parametrize(
    "edition", ["fitzpatrick17k/fitzpatrick17k.csv", "reference/fitzpatrick17k-2021.csv"]
)
def test_paper_in_domain_gives_the_authors_test_ids(shared, edition):
    split = split_table(shared / edition, protocol="paper-in-domain")
    theirs = pd.read_csv(shared / "reference/predictions/results_DisCo_3_high_random_holdout.csv")["hasher"]
    assert set(split.index[split == "test"]) == set(theirs)
    assert split.value_counts().to_dict() == {"train": 12809, "test": 3203, "unknown group": 565}


@pytest.mark.parametrize(
    ("letter", "train", "test"), [("a", 7755, 8257), ("b", 6089, 9923), ("c", 2168, 13695)]
)
def test_paper_out_domain_sizes(shared, letter, train, test):
    sizes = split_table(shared / "fitzpatrick17k", protocol=f"paper-out-domain-{letter}").value_counts()
    assert (sizes["train"], sizes["test"]) == (train, test)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [*({"fold": fold} for fold in range(5)), *({"protocol": f"out-domain-{x}"} for x in "abc")]
)
def test_the_named_split_is_the_plain_rule_on_the_photographs(shared, tmp_path, options):
    as_named = {"keep_unknown_groups": False, "find_duplicates": False}
    plain = prepare(shared / "fitzpatrick17k", DataOptions(**as_named, **options))
    named = prepare(shared / "fitzpatrick17k", DataOptions(split="fitz-third-v1", **options))
    assert named.info.digest == plain.info.digest
    assert named.info.partial
    assert "not comparable with the paper" in named.info.notes[0]
    split = plain.rows.set_index("id")["split"]
    pairs = pd.read_csv(shared / "fitzpatrick17k/duplicates.csv")
    sides = pd.DataFrame({end: pairs[end].map(split) for end in "ab"}).dropna()
    assert len(sides) > 200
    assert (sides["a"] == sides["b"]).all()

    # Someone else's copy: the other edition in another order, with no duplicates.csv.
    other = pd.read_csv(shared / "reference/fitzpatrick17k-2021.csv", dtype=str).sample(
        frac=1, random_state=0
    )
    theirs = split_table(other, split="fitz-third-v1", classes=114, **options)
    assert theirs[theirs.isin(SPLITS)].to_dict() == split.to_dict()


@pytest.mark.slow
def test_the_photographs_classes_and_gaps_are_counted(shared):
    prepared = prepare(shared / "fitzpatrick17k", DataOptions(classes=114, keep_unknown_groups=False))
    assert (len(prepared.rows), len(prepared.classes)) == (5489, 96)
    assert any(note.startswith("Classes with no image (18)") for note in prepared.info.notes)
    assert prepared.taxonomy["melanoma"] == ["malignant melanoma", "malignant"]
