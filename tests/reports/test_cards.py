import re
import shutil
import subprocess
import sys
from ast import literal_eval
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image

from fairdisco_hub.models.lineage import describe_stage
from fairdisco_hub.records.audit import Cases
from fairdisco_hub.records.model import Lineage
from fairdisco_hub.records.result import DatasetResult, read_record
from fairdisco_hub.reports.card import PLOT_FILE, CardSubject, generate_card_files
from fairdisco_hub.reports.misses_at_a_glance import Glance, tabulate_glances
from fairdisco_hub.tables.groups import Banding
from tests.support.makers import CLASSES, FORMULA, MARKUP, write_result

ABOUT = CardSubject("resnet18", "base", CLASSES, True, False, "timm/resnet18.a1_in1k", "apache-2.0")
PARTIAL = "33% of Fitzpatrick17k (900 of 2,700 images). Not comparable with the paper"


@pytest.fixture
def record(tmp_path):
    return lambda name="base", **fields: read_record(
        write_result(tmp_path, name, [9, 9, 8, 8, 7, 5], **fields)
    )


def card(record, about=ABOUT, **options):
    about = replace(about, lineage=Lineage(stages=[describe_stage(record, hashed=True)]))
    return generate_card_files(record, about, **options)["README.md"].decode()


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
    # 1, 1, 2, 2, 3 and 5 of each type's 10 are missed, and as many of its 10 benign are called malignant.
    first_screen = text.partition("\n## Intended use")[0]
    assert first_screen.index("model.assess(") < first_screen.index(
        "| Malignant cases missed | 14 of 60 (23%) |"
    )
    assert "| Missed in types 5-6 (the darkest skin) | 8 of 20 (40%) |" in first_screen
    assert "| Benign lesions flagged | 14 of 120 (12%) |" in first_screen
    assert (
        "has no operating point" in first_screen
        and "cannot tell whether a picture shows skin" in first_screen
    )
    assert text.index("### Missed malignant") < text.index("### Ratios") < text.index("### Other metrics")
    interval = r"\(0\.\d+ to [01]\.\d+\)"
    assert re.search(rf"\| 6 \| 5 of 10 \| 0\.500 {interval} \| 5 of 20 \| 0\.750 {interval} \|", text)
    assert re.search(rf"\| EOM \| 0\.556 {interval} \| 0\.\d+ or more \|", text)
    assert "fairdisco train --data DATA --out RUN --seed 0" in text
    assert "not a medical device" in text and "hf-hub:" not in text
    assert not re.search(r"\bfair\b", text, re.IGNORECASE)


@pytest.mark.parametrize(("rashes", "said"), [(80, True), (50, False), (100, False)])
def test_false_alarms_that_rashes_flatter_are_also_given_without_them(rashes, said):
    overall = Cases(positives=10, missed=1, negatives=100, false_alarms=14)
    kinds = {"non-neoplastic": Cases(positives=0, missed=0, negatives=rashes, false_alarms=4)}
    glance = Glance("Atlas", overall, kinds, Banding("categories", "site", {}), {})
    note = tabulate_glances([glance], "malignant").note
    assert "Of the growths, it flags 10 of 20 (50%)." in note if said else not note


def test_every_table_on_partial_data_says_so(record):
    files = generate_card_files(record(), ABOUT)
    sections = [part for part in files["README.md"].decode().split("\n#") if "| --- |" in part]
    assert len(sections) == 5 and all(PARTIAL in part for part in sections)
    assert "Not comparable with the paper" in files[PLOT_FILE].decode()


def test_other_caveats_appear_only_where_they_hold(record):
    plain = card(record(data={"partial": False}))
    assert not re.search("Partial data|Synthetic|chosen on the test|on the web", plain)
    siglip = replace(ABOUT, backbone="google/siglip2-base-patch16-224")
    assert "trained on the web, where the atlases' photographs are" in card(record(), siglip)
    assert "chosen on the test split" in card(record(training={"selected_on": "test"}))
    assert "Synthetic data" in card(record(data={"synthetic": True}))


def test_no_record_no_figure():
    files = generate_card_files(None, ABOUT)
    parsed = ModelCard(files["README.md"].decode())
    assert list(files) == ["README.md"]
    assert parsed.data.eval_results is None and parsed.data.license == "unknown"
    assert not re.search(r"\b0\.\d\d", parsed.text)


@pytest.mark.parametrize("name", [MARKUP, FORMULA, "a | b [c](d) *e* `f` &lt;", "x\n---\nlicense: mit"])
def test_names_stay_text(record, name):
    made = record(
        name, data={"name": name, "credit": name, "notes": [name]}, training={"command": "a\n```\n<img>"}
    )
    files = generate_card_files(made, ABOUT)
    parsed, line = ModelCard(card(made)), " ".join(name.split())
    assert (parsed.data.model_name, parsed.data.license) == (line, "cc-by-nc-sa-3.0")
    html = MarkdownIt("commonmark").enable("table").render(parsed.text)
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert page.find("h1").text == line
    assert [image.get("src") for image in page.iter("img")] == [PLOT_FILE] and not list(page.iter("a"))
    assert not [tag for tag in ElementTree.fromstring(files[PLOT_FILE]).iter() if tag.tag.endswith("img")]


def test_a_licence_that_the_hub_lacks_is_filed_under_other_with_a_link(record):
    data = ModelCard(card(record(data={"licence": "ddi-research-use"}))).data
    assert (data.license, data.license_name) == ("other", "ddi-research-use")
    assert data.license_link == "https://ddi-dataset.github.io/"
    own = ModelCard(card(record(data={"licence": None}), licence="clinic-terms", repo_id="a/b")).data
    assert (own.license_name, own.license_link) == ("clinic-terms", "https://huggingface.co/a/b#licence")
    unpublished = ModelCard(card(record(data={"licence": None}), licence="clinic-terms")).data
    assert (unpublished.license_name, unpublished.license_link) == ("clinic-terms", None)


def test_an_early_record_gets_its_misses_from_its_rates():
    run = Path(__file__).parents[1] / "released/c007734/run"
    rows = pd.read_csv(run / "predictions.csv").query("label == 'malignant'")
    text = card(read_record(run / "result.json"))
    assert f"cases missed | {(rows['prediction'] != 'malignant').sum()} of {len(rows)} " in text
    assert "Malignancy AUC" not in text


def test_each_dataset_is_reported_apart_on_its_own_scale(record):
    first = record(data={"left_out": {"unknown group": {"benign": {"unknown": 4}}}})
    tones = {"scale": "milk10k", "attribute": "skin tone", "unknown_groups_kept": 7}
    second = record(data={"name": "MILK10k", "licence": "ddi-research-use", **tones})
    first.datasets = [DatasetResult(data=one.data, audit=one.audit) for one in (first, second)]
    parsed = ModelCard(card(first))
    fitzpatrick, milk = parsed.text.split("## Results on ")[1:]
    assert "from 1, the lightest" in fitzpatrick and "from 0, very dark" in milk
    assert "no skin type:** 0 kept, 4 dropped" in milk and "no skin tone:** 7 kept, 0 dropped" in milk
    assert {result.dataset_type for result in parsed.data.eval_results} == {"fitzpatrick17k", "milk10k"}
    assert "inherit cc-by-nc-sa-3.0 and ddi-research-use. These conflict" in parsed.text
    assert parsed.data.license == "unknown"


def test_the_card_survives_loading_and_saving(run, tmp_path):
    from fairdisco_hub import FairDisCo

    FairDisCo.from_pretrained(run / "model").save_pretrained(tmp_path)
    for name in ("README.md", PLOT_FILE):
        assert (tmp_path / name).read_bytes() == (run / "model" / name).read_bytes()
    assert "model-index" in (tmp_path / "README.md").read_text()


def run_snippets(text, folder, env=None):
    """Each snippet's probabilities. The stock loaders go first, while our package is not yet imported."""
    ours, *stock = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    Image.radial_gradient("L").convert("RGB").save(folder / "photo.jpg")
    script = "\n".join([*stock, "import sys; assert 'fairdisco_hub' not in sys.modules", ours])
    script = script.replace('answer["verdict"]', '[answer["probabilities"]]')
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
