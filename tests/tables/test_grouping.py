import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.tables import read_groups, read_table, shown_group


def grouping(header, values, scale=None):
    return read_groups(read_table(pd.DataFrame({"id": range(len(values)), header: values})), [header], scale)


@pytest.mark.parametrize(
    ("header", "values", "scale", "groups", "shown"),
    [
        ("Skin Type", [1, "VI", -1, "None"], "fitzpatrick", ["1", "6", None, None], ["T1", "T6"]),
        ("fst", [3, -1], "fitzpatrick", ["3", None], ["T3"]),
        ("group", [1, 6, -1], "fitzpatrick", ["1", "6", None], ["T1", "T6"]),
        ("skin_tone", [12, 56], "fitzpatrick", ["1-2", "5-6"], ["T1-2", "T5-6"]),
        ("self_report", ["FST2", "NONE_IDENTIFIED"], "fitzpatrick", ["2", None], ["T2"]),
        ("skin_tone_class", [1, 5], "milk10k", ["1", "5"], ["Tone 1", "Tone 5"]),
        ("monk_tone", [2, 6, -1], "monk", ["2", "6", None], ["Monk 2", "Monk 6"]),
        ("group", [1, -1], "categories", ["1", "-1"], ["1", "-1"]),
        ("group", ["ward (1)", "ward (2)"], "categories", ["ward (1)", "ward (2)"], ["ward (1)", "ward (2)"]),
        ("site", [1, 6.0, -1], "categories", ["1", "6", "-1"], ["1", "6", "-1"]),
        ("site", [1, 2, 3, "Other"], "categories", ["1", "2", "3", "other"], ["1", "2", "3", "Other"]),
        ("stage", ["I", "IV"], "categories", ["1", "4"], ["I", "IV"]),
        ("age", [12, 34], "categories", ["1-2", "3-4"], ["12", "34"]),
        ("marking", ["Pen", "none", "unknown"], "categories", ["pen", "none", None], ["Pen", "none"]),
    ],
)
def test_a_column_has_a_scale_and_keeps_its_names(header, values, scale, groups, shown):
    found = grouping(header, values)
    assert (found.scale, found.groups.tolist()) == (scale, groups)
    assert [shown_group(group, scale, found.names) for group in groups if group] == shown


@pytest.mark.parametrize(
    "spelling",
    ["pale (I-II)", "I-II (Light)", "light: 1-2", "Very light I/II", "types one and two", "Fair (FST 1-2)"],
)
def test_bands_in_words(spelling):
    assert grouping("fitzpatrick", [spelling, "dark V-VI"]).groups.tolist() == ["1-2", "5-6"]


def test_a_shade_alone_is_never_made_a_skin_type():
    found = grouping("skin_tone", ["Light", "Dark"])
    assert (found.scale, found.bands) == ("categories", None)


def test_a_given_scale_is_checked():
    with pytest.raises(FairDiscoError, match="'0' is not a skin type"):
        grouping("tone", [0, 5], "fitzpatrick")
    with pytest.raises(FairDiscoError, match="Did you mean 'monk'"):
        grouping("tone", [1, 5], "mnk")


def test_too_many_crossed_groups_are_refused():
    table = read_table(pd.DataFrame({"a": [*range(11)] * 11, "b": sorted([*range(11)] * 11)}))
    with pytest.raises(FairDiscoError, match="121 groups"):
        read_groups(table, ["a", "b"])
