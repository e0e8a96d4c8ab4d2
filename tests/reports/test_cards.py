import re
import shutil
import subprocess
import sys
from ast import literal_eval
from xml.etree import ElementTree

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.licences import inherited_licence, publishing_licence
from fairdisco_hub.records.result import read_record
from fairdisco_hub.reports.cards.card import PLOT, ModelFacts, card_files
from tests.support.makers import CLASSES, FORMULA, MARKUP, write_result

ABOUT = ModelFacts("resnet18", "base", CLASSES, True, False, "timm/resnet18.a1_in1k", "apache-2.0")
PARTIAL = "33% of Fitzpatrick17k (900 of 2,700 images). Not comparable with the paper"


@pytest.fixture
def record(tmp_path):
    return lambda name="base", **fields: read_record(
        write_result(tmp_path, name, [9, 9, 8, 8, 7, 5], **fields)
    )


def card(record, about=ABOUT, **options):
    return card_files(record, about, **options)["README.md"].decode()


def test_the_hub_client_reads_the_metadata(record):
    data = ModelCard(card(record())).data
    assert (data.library_name, data.pipeline_tag) == ("timm", "image-classification")
    assert (data.license, data.base_model) == ("cc-by-nc-sa-3.0", "timm/resnet18.a1_in1k")
    assert "fairdisco" in data.tags
    figures = {
        (result.metric_type, result.metric_config): result.metric_value for result in data.eval_results
    }
    assert figures["accuracy", None] == pytest.approx(46 / 60, abs=1e-4)
    assert figures["eom", None] == pytest.approx(5 / 9, abs=1e-4)
    assert figures["sensitivity", "skin type 6"] == 0.5


def test_results_come_with_intervals_sizes_and_chance(record):
    text = card(record())
    assert "Sensitivity for malignant" in text
    interval = r"\(0\.\d+ to [01]\.\d+\)"
    assert re.search(rf"\| 6 \| 30 \| 0\.500 {interval} \| 0\.500 {interval} \| 0\.500 {interval} \|", text)
    assert re.search(rf"\| EOM \| 0\.556 {interval} \| 0\.\d+ to 0\.\d+ \|", text)
    assert text.count("n=10") == 18
    assert "fairdisco train --data DATA --out RUN --seed 0" in text
    assert "not a medical device" in text and "hf-hub:" not in text
    assert not re.search(r"\bfair\b", text, re.IGNORECASE)


def test_every_table_on_partial_data_says_so(record):
    files = card_files(record(), ABOUT)
    sections = [part for part in files["README.md"].decode().split("\n#") if "| --- |" in part]
    assert len(sections) == 4 and all(PARTIAL in part for part in sections)
    assert "Not comparable with the paper" in files[PLOT].decode()


def test_other_caveats_appear_only_where_they_hold(record):
    plain = card(record(data={"partial": False}))
    assert not re.search("Partial data|Synthetic|chosen on the test", plain)
    assert "chosen on the test split" in card(record(training={"selected_on": "test"}))
    assert "Synthetic data" in card(record(data={"synthetic": True}))


def test_no_record_no_figure():
    files = card_files(None, ABOUT)
    parsed = ModelCard(files["README.md"].decode())
    assert list(files) == ["README.md"]
    assert parsed.data.eval_results is None and parsed.data.license == "unknown"
    assert not re.search(r"\b0\.\d\d", parsed.text)


@pytest.mark.parametrize("name", [MARKUP, FORMULA, "a | b [c](d) *e* `f` &lt;", "x\n---\nlicense: mit"])
def test_names_stay_text(record, name):
    made = record(
        name, data={"name": name, "credit": name, "notes": [name]}, training={"command": "a\n```\n<img>"}
    )
    files = card_files(made, ABOUT)
    parsed, line = ModelCard(files["README.md"].decode()), " ".join(name.split())
    assert (parsed.data.model_name, parsed.data.license) == (line, "cc-by-nc-sa-3.0")
    html = MarkdownIt("commonmark").enable("table").render(parsed.text)
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert page.find("h1").text == line
    assert [image.get("src") for image in page.iter("img")] == [PLOT] and not list(page.iter("a"))
    assert not [tag for tag in ElementTree.fromstring(files[PLOT]).iter() if tag.tag.endswith("img")]


@pytest.mark.parametrize(
    ("data", "backbone", "expected"),
    [
        ("cc-by-nc-sa-3.0", "apache-2.0", "cc-by-nc-sa-3.0"),
        ("ddi-research-use", "bsd-3-clause", "ddi-research-use"),
        ("apache-2.0", "cc-by-nc-4.0", "cc-by-nc-4.0"),
        ("ddi-research-use", "cc-by-nc-4.0", None),
        ("cc-by-nc-sa-3.0", None, None),
        (None, "apache-2.0", None),
    ],
)
def test_the_licence_follows_data_and_backbone(record, data, backbone, expected):
    made = record(data={"licence": data}, model={"pretrained_from": "a/b", "backbone_licence": backbone})
    assert inherited_licence(made) == expected


def test_a_restriction_cannot_be_shed_and_ddi_is_filed_under_other(record):
    with pytest.raises(FairDiscoError, match=r"inherit cc-by-nc-sa-3\.0"):
        publishing_licence(record(), "mit")
    data = ModelCard(card(record(data={"licence": "ddi-research-use"}))).data
    assert (data.license, data.license_name) == ("other", "ddi-research-use")


def test_the_card_survives_loading_and_saving(run, tmp_path):
    from fairdisco_hub import FairDisCo

    FairDisCo.from_pretrained(run / "model").save_pretrained(tmp_path)
    for name in ("README.md", PLOT):
        assert (tmp_path / name).read_bytes() == (run / "model" / name).read_bytes()
    assert "model-index" in (tmp_path / "README.md").read_text()


def run_snippets(text, folder, env=None):
    """Each snippet's probabilities. The stock loaders go first, while our package is not yet imported."""
    ours, *stock = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    Image.radial_gradient("L").convert("RGB").save(folder / "photo.jpg")
    script = "\n".join([*stock, "import sys; assert 'fairdisco_hub' not in sys.modules", ours])
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [literal_eval(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("published", [False, True])
def test_the_three_snippets_run_and_agree(run, tmp_path, hub, online, published):
    if published:
        assert online("publish", run, "someone/tiny").code == 0
        text = hub.repos["someone/tiny"].files["README.md"].decode()
    else:
        text = (shutil.copytree(run / "model", tmp_path / "path/to/model") / "README.md").read_text()
    by_timm, by_transformers, (ours,) = run_snippets(text, tmp_path, hub.environment())
    assert list(ours) == CLASSES
    assert by_timm == pytest.approx(ours, abs=1e-4)
    assert {item["label"]: item["score"] for item in by_transformers} == pytest.approx(ours, abs=1e-4)


@pytest.mark.slow
def test_a_model_with_no_stock_form_offers_one_snippet_that_runs(tmp_path):
    from fairdisco_hub import FairDisCo

    model = FairDisCo("test_resnet", label_names=CLASSES, method="atrb", heads=["group_input"], image_size=32)
    model.save_pretrained(tmp_path / "path/to/model")
    text = (tmp_path / "path/to/model/README.md").read_text()
    ((probabilities,),) = run_snippets(text, tmp_path)
    assert list(probabilities) == CLASSES and "needs each image's skin type" in text
