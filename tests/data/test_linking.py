import numpy as np
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.combine import open_several
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.splits import split_rows
from fairdisco_hub.records.settings import DataOptions

TRIPLES = np.arange(60) // 3


def read(table, **options):
    return open_source(table, DataOptions(**options))


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        *((header, "patient") for header in ("MRN", "Patient No.", "ID_Paciente", "Medical Record Number")),
        *[("Lesion ID", "lesion"), ("lesion", "lesion"), ("caseNumber", "case"), ("ENCOUNTER_ID", "visit")],
    ],
)
def test_rows_of_one_patient_lesion_case_or_visit_stay_on_one_side(rows, header, kind):
    source = read(rows.assign(**{header: [f"A{n}" for n in TRIPLES[:-1]] + [""]}))
    splits = split_rows(source, DataOptions()).rows["split"][:-1]
    assert splits.groupby(TRIPLES[:-1]).nunique().tolist() == [1] * 20
    assert source.rows["links"][[0, 59]].tolist() == [(f"{kind}:a0",), ()]
    assert repr(header) in source.read_as


def test_every_such_column_links(rows):
    lesions = [f"L{n}" for n in range(60)]
    lesions[3] = "L0"
    source = read(rows.assign(MRN=TRIPLES + 100, lesion_id=lesions))
    assert sorted(source.rows["patient"].value_counts()) == [3] * 18 + [6]


@pytest.mark.parametrize(
    "other",
    [
        {"lesion_id": [1, 2, 3] * 20},
        {"visit": list(range(1, 11)) * 6},
        {"lesion": ["macule", "papule", "plaque", "nodule", "patch", "ulcer"] * 10},
        {"case": ["case", "control"] * 30},
        {"patient_id": (TRIPLES + 1) % 20},
    ],
)
def test_numbers_within_a_patient_and_categories_join_no_patients(rows, other):
    source = read(rows.assign(MRN=TRIPLES, **other))
    assert source.rows["patient"].value_counts().tolist() == [3] * 20
    assert source.rows["links"].explode().value_counts().max() == 3


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Akte", [f"K-{n:04d}" for n in TRIPLES]),
        ("Fall", TRIPLES),
        ("dossier", 481_516 + 977 * TRIPLES),
        ("study_id", 7 * TRIPLES),
        ("Name", [f"Ann {chr(65 + n)}" for n in TRIPLES]),
    ],
)
def test_an_unknown_id_that_repeats_is_asked_about(rows, header, values):
    table = rows.assign(**{header: values})
    with pytest.raises(FairDiscoError, match=f"--patient-column '{header}'.*--patient-column none"):
        read(table)
    assert read(table, patient_column=header).rows["patient"].nunique() == 20
    assert "patient" not in read(table, patient_column="none").rows


def test_ages_dates_sites_and_diagnoses_are_not_asked_about(rows):
    table = rows.assign(
        age=TRIPLES + 1,
        leeftijd=TRIPLES * 3 + 20,
        taken=[f"2021-03-{n + 1:02d}" for n in TRIPLES],
        seen=20210301 + TRIPLES,
        jaar=2000 + TRIPLES,
        site_id=TRIPLES,
        icd10=[f"C{n + 30}" for n in TRIPLES],
        histology=[f"kind {chr(97 + n)}" for n in TRIPLES],
        breslow=TRIPLES / 7,
        extent=[f"{n}mm" for n in TRIPLES],
        visit=[1, 2, 3] * 20,
        lesion=["macule", "papule"] * 30,
        serial=[f"S{n}" for n in range(60)],
    )
    assert "patient" not in read(table).rows


def test_none_uses_no_column_of_any_dataset(rows):
    tables = [rows.assign(MRN=TRIPLES), rows.assign(Akte=TRIPLES)]
    for source, _ in open_several(tables, DataOptions(patient_column="none")):
        assert "patient" not in source.rows and set(source.rows["links"]) == {()}
