import csv
import datetime
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdisco_hub import FairDiscoError, limits
from fairdisco_hub.tables import band_of, label_key, parse_group, read_table, spreadsheet_text
from fairdisco_hub.tables.columns import GROUP_ALIASES
from fairdisco_hub.tables.groups import read_group_column

CLEAN = "id,label,skin_type,score\n007,bénin,3,0.5\n010,malin,1-2,0.25\n011,bénin,,1\n"
ROWS = [("007", "bénin", "3", 0.5), ("010", "malin", "1-2", 0.25), ("011", "bénin", None, 1.0)]
CELLS = [line.split(",") for line in CLEAN.splitlines()]


def read(source):
    table = read_table(source, expected=("id", "label", "skin_type"))
    id_, label, group, score = (
        table.require(name, [name], flag=f"--{name}") for name in ("id", "label", "skin_type", "score")
    )
    return list(
        zip(
            table.ids(id_),
            table.labels(label),
            read_group_column(table, group),
            table.numbers(score),
            strict=True,
        )
    )


def file(folder, contents, name="t.csv"):
    (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return folder / name


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def column(name, values):
    return read_table(pd.DataFrame({"id": range(len(values)), name: values}))


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"'),
    "full-width digits": CLEAN.replace("0.25", "\uff10\uff0e\uff12\uff15"),
    "per cent": CLEAN.replace("0.25", "25%"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Lesions, 2024, second export, by us, at last\n\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "upper case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "header spellings": CLEAN.replace("skin_type", "Skin Type").replace("label", "Lábel"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "ids kept as text by formula": CLEAN.replace("007", '="007"'),
    "two files joined": CLEAN.replace("011,", "id,label,skin_type,score\n011,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_give_the_clean_rows(tmp_path, form):
    assert read(file(tmp_path, FORMS[form])) == ROWS


def test_typed_formats_give_the_clean_rows(tmp_path):
    frame = pd.DataFrame(ROWS, columns=CELLS[0])
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    workbook(tmp_path / "sheets.xlsx", notes=[["Read me", "first"]], data=[["Title"], *CELLS], empty=[])
    for name in ("t.parquet", "t.jsonl", "t.xlsx", "sheets.xlsx"):
        assert read(tmp_path / name) == ROWS, name
    assert read(frame) == read(frame.set_index("id")) == read(frame.astype("category")) == ROWS


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("lésion à risque", "cp1252"),
        ("señal", "cp1252"),
        ("größe", "cp1252"),
        ("меланома", "cp1251"),
        ("悪性黒色腫", "cp932"),
        ("恶性黑色素瘤", "gbk"),
        ("辆缠唉拘辆", "utf-8"),  # The library alone ranks a code page first for this one.
    ],
)
def test_code_pages(tmp_path, label, encoding):
    text = "".join(
        json.dumps({"id": n, "label": label if n % 3 else "other"}, ensure_ascii=False) + "\n"
        for n in range(24)
    )
    assert set(read_table(file(tmp_path, text.encode(encoding), "t.jsonl")).labels("label")) == {
        label,
        "other",
    }


def test_a_header_of_unknown_names_is_found_below_a_title(tmp_path):
    table = read_table(
        file(tmp_path, "Our lesions;;\n\nphoto;finding;tone\na;malignant;3\nb;image;4\n"), expected=["image"]
    )
    assert table.columns == ["photo", "finding", "tone"]
    assert table.where(1, "tone").endswith("t.csv, row 5, column 'tone'")


def test_one_label_in_many_spellings():
    assert column("y", ["1", 1.0, "1.0", "1,0", "1.000e+00", 0]).labels("y").tolist() == [*"111110"]
    assert column("y", [True, "TRUE", " true", "False"]).labels("y").tolist() == ["true"] * 3 + ["false"]
    spellings = ["Non-neoplastic", "non-neoplastic ", "NON NEOPLASTIC", "non_néoplastic"]
    assert set(column("y", spellings).labels("y")) == {"non-neoplastic"}


def test_columns_agree_on_a_spelling():
    table = read_table(pd.DataFrame({"y": ["Bénin"], "p": ["BENIN"]}))
    assert table.labels("y").tolist() == table.labels("p").tolist() == ["bénin"]


@pytest.mark.parametrize(("one", "other"), [("HER2+", "HER2-"), ("1", "-1"), ("мой", "мои"), ("1e3", "1000")])
def test_different_labels_stay_apart(one, other):
    assert label_key(one) != label_key(other)


SKIN_TYPES = {
    "3": [
        3,
        3.0,
        "3.0",
        "3,0",
        "III",
        "iii",
        "Type III",
        "FST 3",
        "fst3",
        "T3",
        "Fitzpatrick type 3",
        "\u2162",
    ],
    "1-2": [12, "12.0", "I-II", "1-2", "1 \u2013 2", "FST I/II", "T12"],
    "5-6": [56, "V-VI", "types 5-6"],
    None: ["", " ", -1, "-1.0", "NA", "n/a", "Unknown", None, float("nan")],
}


def test_skin_types_mixed_in_one_column():
    values = [value for spellings in SKIN_TYPES.values() for value in spellings]
    wanted = [group for group, spellings in SKIN_TYPES.items() for _ in spellings]
    assert read_group_column(column("fitzpatrick", values), "fitzpatrick").tolist() == wanted
    assert [parse_group(value) for value in values] == wanted


def test_other_attributes_are_not_taken_for_skin_types():
    assert read_group_column(column("sex", ["Female", "FEMALE", "male", "NA"]), "sex").tolist() == [
        "female",
        "female",
        "male",
        None,
    ]
    assert read_group_column(column("age", [12, 34, 40, 56]), "age").tolist() == ["12", "34", "40", "56"]
    assert read_group_column(column("skin_tone", [1, 2, 3, 10]), "skin_tone").tolist() == [
        "1",
        "2",
        "3",
        "10",
    ]
    assert [band_of(group) for group in ("1", "4", "5-6", "female", "12")] == [
        "1-2",
        "3-4",
        "5-6",
        None,
        None,
    ]


@pytest.mark.parametrize(
    "date",
    ["2-Jan", "Jan-02", "01.Feb", "1/2/2025", "2025-01-02", "02.01.2025", 45659, datetime.date(2025, 1, 2)],
)
def test_a_pair_turned_into_a_date_is_refused(tmp_path, date):
    path = workbook(tmp_path / "t.xlsx", data=[["id", "skin_tone"], [1, None], [2, date]])
    with pytest.raises(FairDiscoError, match=r"t.xlsx, row 3, column 'skin_tone'.*date.*I-II"):
        read_group_column(read_table(path), "skin_tone")


REFUSALS = {
    r"row 4, column 'id': the id '007' is repeated from row 2": CLEAN.replace("011", "007"),
    r"row 3, column 'id': the id is blank": CLEAN.replace("010", ""),
    r"row 3, column 'id'.*spreadsheet rounded": CLEAN.replace("010", "1.23457E+11"),
    r"row 3, column 'label': the class is blank": CLEAN.replace("malin", "NA"),
    r"row 3, column 'label': '0.93' is a probability": CLEAN.replace("malin", "0.93"),
    r"row 2, column 'skin_type': '7' is not a skin type": CLEAN.replace(",3,", ",7,"),
    r"row 2, column 'skin_type': '0' is not a skin type": CLEAN.replace(",3,", ",0,"),
    r"row 2, column 'skin_type': 'II-III' is not a skin type": CLEAN.replace(",3,", ",II-III,"),
    r"row 2, column 'score': 'high' is not a number": CLEAN.replace("0.5", "high"),
    r"row 2 has 5 cells and the header has 4": CLEAN.replace("0.5", "0,5"),
    r"could be the label: 'label', 'Label'. Choose one with --label": CLEAN.replace("score", "Label"),
    r"could be the label: 'label', 'label'. Rename": CLEAN.replace("score", "label"),
    r"no label column. Its columns are: id, dx, skin_type, score. Name it with --label": CLEAN.replace(
        "label", "dx"
    ),
    r"row 3.*quote": CLEAN.replace("0.25", '"0.25'),
    r"no rows below a header": CLEAN.splitlines()[0],
    r"There are no rows": "",
    r"old or password-protected Excel": b"\xd0\xcf\x11\xe0" + bytes(100),
    r"not a readable Excel file": b"PK\x03\x04" + bytes(100),
    r"not a readable Parquet file": b"PAR1" + bytes(100),
    r"Save it as CSV UTF-8|save it as CSV UTF-8": bytes(range(256)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, message):
    with pytest.raises(FairDiscoError, match=message) as refusal:
        read(file(tmp_path, REFUSALS[message]))
    assert "t.csv" in str(refusal.value)


def test_more_refusals(tmp_path):
    with pytest.raises(FairDiscoError, match="2 sheets that could be the table: 'one', 'two'"):
        read(workbook(tmp_path / "t.xlsx", one=CELLS, two=CELLS))
    with pytest.raises(FairDiscoError, match="row 2 is not a JSON object"):
        read(file(tmp_path, '{"id": 1}\n{"id": 2', "t.jsonl"))
    table = read_table(pd.DataFrame({"fitzpatrick": [1], "Skin tone": [2]}))
    with pytest.raises(FairDiscoError, match="Choose one with --group-column"):
        table.find("group", GROUP_ALIASES, flag="--group-column")
    assert table.find("group", GROUP_ALIASES, given="skin_tone", flag="--group-column") == "Skin tone"
    with pytest.raises(FairDiscoError, match=r"no column 'sex'. Give --group-column one of: fitzpatrick"):
        table.find("group", GROUP_ALIASES, given="sex", flag="--group-column")


@pytest.mark.parametrize("text", ["=1+1", "-5", "@home", "'=quoted", "'plain", "+"])
def test_text_guarded_against_formulas_reads_back(text):
    assert spreadsheet_text(text)[0] == "'"
    assert column("note", [spreadsheet_text(text)]).text("note").tolist() == [text]


@pytest.mark.parametrize(
    ("limit", "value"),
    [("TABLE_ROWS", 2), ("TABLE_COLUMNS", 3), ("TABLE_CELLS", 11), ("TABLE_BYTES", 20), ("CLASSES", 1)],
)
@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_limits(tmp_path, monkeypatch, limit, value, kind):
    getattr(pd.DataFrame(ROWS, columns=CELLS[0]), f"to_{kind}")(tmp_path / "t.xlsx", index=False)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(FairDiscoError, match="limit"):
        read(tmp_path / "t.xlsx")


def test_limits_on_groups_lines_and_unpacked_size(tmp_path, monkeypatch):
    with pytest.raises(FairDiscoError, match="101 different values, and the limit is 100 groups"):
        read_group_column(column("site", [f"site {n}" for n in range(101)]), "site")
    with pytest.raises(FairDiscoError, match="over 1,000,000 characters"):
        read(file(tmp_path, "," * 2_000_000))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    monkeypatch.setattr(limits, "TABLE_BYTES", limits.MEBIBYTE)
    with pytest.raises(FairDiscoError, match="unpacks to at least 2 MiB"):
        read(tmp_path / "t.xlsx")
    pd.DataFrame({"note": pd.Series(["x" * 1000] * 2000)}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(FairDiscoError, match="unpacks to at least"):
        read(tmp_path / "t.parquet")


ROMAN = ["", "I", "II", "III", "IV", "V", "VI"]


@settings(max_examples=120)
@given(st.data())
def test_one_table_in_many_spellings(tmp_path_factory, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def respelt(text):
        return pick("", " ") + pick(str.lower, str.upper, str.title)(text) + pick("", " ", "\u00a0")

    def skin_type(group):
        if group is None:
            return pick("", "-1", "NA", "unknown")
        if "-" in group:
            return pick(group, group.replace("-", ""), f"{ROMAN[int(group[0])]}-{ROMAN[int(group[2])]}")
        roman = ROMAN[int(group)]
        return pick(group, f"{group}.0", f"{group},0", roman, f"Type {roman}", f"FST {group}")

    row = st.tuples(
        st.integers(0, 999).map("{:04d}".format),
        st.sampled_from(["bénin", "malignant melanoma", "true", "a, b; c", "1"]),
        st.sampled_from([*"123456", "1-2", "3-4", "5-6", None]),
        st.integers(0, 100).map(lambda hundredths: hundredths / 100),
    )
    rows = data.draw(st.lists(row, min_size=1, max_size=6, unique_by=lambda row: row[0]))
    header, point = [respelt(name) for name in CELLS[0]], pick(".", ",")
    cells = [
        [id_, respelt(label), skin_type(group), str(score).replace(".", point)]
        for id_, label, group, score in rows
    ]
    grid = [header, *cells]
    if pick(False, True):
        grid = [[str(number or ""), *line] for number, line in enumerate(grid)]
    grid.insert(data.draw(st.integers(0, len(grid))), pick([], ["", ""]))
    grid = pick([], [["Export of 2024, final"], []]) + grid

    folder, kind = tmp_path_factory.mktemp("spelt"), pick("csv", "csv", "csv", "xlsx", "parquet", "jsonl")
    path = folder / f"t.{kind}"
    if kind == "csv":
        text = io.StringIO()
        quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        csv.writer(
            text, delimiter=pick(*",;\t"), lineterminator=pick("\n", "\r\n", "\r"), quoting=quoting
        ).writerows(grid)
        path.write_bytes(text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))
    elif kind == "xlsx":
        workbook(path, data=grid)
    elif kind == "parquet":
        pd.DataFrame(cells, columns=header).to_parquet(path)
    else:
        pd.DataFrame(cells, columns=header).to_json(path, orient="records", lines=True)
    assert read(path) == rows


@pytest.mark.slow
def test_a_million_rows_need_well_under_a_gigabyte(tmp_path):
    with (tmp_path / "t.csv").open("w") as out:
        out.write("id,label,group,prediction,prob_a,prob_b,prob_c\n")
        out.writelines(
            f"{n:032x},benign,{n % 6 + 1},malignant,{n / 3e6},{n / 7e6},0.25\n" for n in range(10**6)
        )
    script = f"""
from fairdisco_hub.tables import read_groups, read_table
table = read_table({str(tmp_path / "t.csv")!r})
kept = table.ids("id"), table.labels("label"), read_groups(table, ["group"]), table.numbers("prob_a")
print(table.numbers("prob_c").sum(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    total, kibibytes = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert float(total) == 250_000
    assert int(kibibytes) < 800 * 1024


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["não", "sim"], "cp1252"),
        (["bénin", "malin"], "cp1252"),
        (["да", "нет"], "cp1251"),
        (["良性", "悪性"], "cp932"),
        (["良性", "恶性"], "gbk"),
        (["良性", "悪性"], "utf-16"),
    ],
)
def test_a_short_table_in_a_code_page_is_read_and_the_guess_is_said(tmp_path, labels, encoding):
    table = read_table(file(tmp_path, "id,label\n1,{}\n2,{}\n".format(*labels).encode(encoding)))
    assert table.labels("label").tolist() == labels
    assert "--encoding" in table.notes[0]


def test_letters_far_down_a_file_count_and_utf_8_needs_no_note(tmp_path):
    text = "id,label\n" + f"1,{'x' * 1000}\n" * 1200 + "2,lésion à risque\n"
    for encoding in ("cp1252", "utf-8"):
        table = read_table(file(tmp_path, text.encode(encoding)))
        assert (table.text("label").iloc[-1], not table.notes) == ("lésion à risque", encoding == "utf-8")


def test_a_given_encoding_replaces_the_guess(tmp_path):
    path = file(tmp_path, "id,label\n1,złośliwy\n".encode("cp1250"))
    table = read_table(path, encoding="cp1250")
    assert (table.labels("label").tolist(), table.notes) == (["złośliwy"], [])
    for encoding, message in (
        ("utf-8", "--encoding"),
        ("klingon", "Unknown encoding"),
        ("hex", "Unknown encoding"),
    ):
        with pytest.raises(FairDiscoError, match=message):
            read_table(path, encoding=encoding)


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_column_that_was_not_wanted_is_fetched_for_the_rows_kept(tmp_path, kind):
    getattr(pd.DataFrame(ROWS, columns=CELLS[0]), f"to_{kind}")(tmp_path / "t.xlsx", index=False)
    table = read_table(tmp_path / "t.xlsx", wanted=lambda name: name == "id")
    assert table.columns == CELLS[0]
    assert table.taking([True, False, True]).numbers("score").tolist() == [0.5, 1]
