import io
import re

import pandas as pd
import pytest

from fairdisco_hub import compare
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.reports.sweep import format_tables
from fairdisco_hub.reports.table import (
    Count,
    PValue,
    Quantity,
    ReportTable,
    format_csv,
    format_latex,
    format_markdown,
    format_text,
)
from tests.support.makers import write_result
from tests.support.predictions import counted


def sweep_latex(folder, rights, **fields):
    for name, seeds in rights.items():
        for seed, right in enumerate(seeds):
            write_result(folder, name, right, seed=seed, **fields)
    return format_tables(read_boards([folder]), [])["tables.tex"]


def row_of(latex, start):
    return next(line for line in latex.splitlines() if line.startswith(f"{start} &"))


def test_a_clear_lead_is_bold_and_the_caption_says_how_it_was_got(tmp_path):
    settings = {"epochs": 3, "pretrained": False, "weight_decay": 0.1}
    fields = {"settings": settings, "data": {"split": "fitz-third-v1"}}
    latex = sweep_latex(tmp_path, {"weak": [4, 4, 4], "strong": [9, 9, 9]}, **fields)
    assert r"\textbf{0.900" in row_of(latex, "strong") and "textbf" not in row_of(latex, "weak")
    assert all(rule in latex for rule in (r"\toprule", r"\midrule", r"\bottomrule"))
    labels = re.findall(r"\\label\{(tab:[\w-]+)\}", latex)
    assert len(set(labels)) == latex.count(r"\begin{table}") == 2
    caption = next(line for line in latex.splitlines() if line.startswith(r"\caption"))
    for said in ("Fitzpatrick17k", "fitz-third-v1", "epochs=3", "pretrained=false", r"weight\_decay=0.1"):
        assert said in caption


def test_a_lead_within_the_spread_of_seeds_is_not_marked(tmp_path):
    latex = sweep_latex(tmp_path, {"a": [5, 7, 9], "b": [6, 8, 10]})
    assert "textbf" not in latex and r"0.800 $\pm$0.200" in row_of(latex, "b")


@pytest.mark.parametrize(("missed", "marked"), [(12, False), (40, True)])
def test_a_comparison_marks_only_a_real_difference(missed, marked):
    a, b = (counted({"1": (misses, 100, 5, 100), "6": (10, 100, 5, 100)}) for misses in (10, missed))
    row = row_of(compare(a, b).latex(), "Sensitivity")
    assert row.startswith(
        r"Sensitivity & \textbf{0.900} & 0.750" if marked else "Sensitivity & 0.900 & 0.890"
    )


def test_each_form_sets_the_same_numbers():
    cells = ["=a|b", 1200, Count(2.5, 10), Quantity(-0.25, -0.5, 0.125, spread=0.01, bold=True), PValue(0)]
    table = ReportTable("Title", ["Name", "Rows", "Missed", "Gap", "p"], [cells], "Note.")
    assert "=a|b  1,200  2.5 of 10  -0.250 ±0.010 [-0.500, 0.125]  < 0.001" in format_text([table])
    assert r"| =a\|b | 1,200 | 2.5 of 10 | **-0.250 ±0.010** (-0.500 to 0.125) |" in format_markdown(table)
    row = pd.read_csv(io.StringIO(format_csv([table]))).iloc[0]
    assert row[["Name", "Rows", "Gap", "Gap sd", "Gap low"]].tolist() == ["'=a|b", 1200, -0.25, 0.01, -0.5]


def test_users_text_stays_text():
    text = r"[x] \input{a} 5% & b_c #1"
    latex = format_latex({"t": ReportTable(text, [text], [[text]])})
    assert latex.count(r"{[}x{]} \textbackslash input\{a\} 5\% \& b\_c \#1") == 3


def test_the_command_saves_a_table_and_figures(cli, tmp_path):
    counted({"1": (10, 100, 5, 100), "6": (30, 100, 5, 100)}).to_csv(table := tmp_path / "a.csv", index=False)
    starts = {"t.tex": b"% Made by", "p.pdf": b"%PDF", "p.svg": b"<?xml"}
    flags = [word for name in starts for word in ("--save", tmp_path / name)]
    assert cli("compare", table, table, *flags).code == 0
    assert all((tmp_path / name).read_bytes().startswith(start) for name, start in starts.items())
