import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load, save

from tests.support.loopback import Repo
from tests.support.makers import DATA, edit_json, timm_checkpoint, transformers_checkpoint

REPO = "someone/tiny"
FILES = {
    "README.md",
    "config.json",
    "model.safetensors",
    "fairdisco/heads.safetensors",
    "fairdisco/familiarity.json",
    "fairdisco/result.json",
    "fairdisco/results.svg",
    "fairdisco/training-hashes.txt",
}
slow = pytest.mark.slow


def make_private_data(model):
    path = model / "fairdisco/result.json"
    private = {"synthetic": False, "public": False, "licence": None}
    edit_json(path, data=json.loads(path.read_text())["data"] | private)


@slow
def test_one_private_commit_of_the_allowed_files(model, hub, online):
    for stray in ("patient.jpg", "predictions.csv", "optimizer.bin", "fairdisco/split.csv"):
        (model / stray).write_text("private")
    with (model / "README.md").open("a") as card:
        card.write("\nA note of my own.\n")
    done = online("publish", model, REPO, "--json")
    assert done.code == 0, done.err
    repo, result = hub.repos[REPO], json.loads(done.out)
    assert set(repo.files) == set(result["files"]) == FILES
    assert repo.private and len(repo.commits) == 2
    assert (result["revision"], result["logit_difference"]) == (repo.head, 0)
    assert repo.files["model.safetensors"] == (model / "model.safetensors").read_bytes()
    assert not any(str(model.parents[1]).encode() in contents for contents in repo.files.values())
    card = repo.files["README.md"].decode()
    assert f"hf-hub:{REPO}" in card and "path/to" not in card and card.endswith("A note of my own.\n")

    assert online("publish", model, REPO).code == 0
    assert len(repo.commits) == 2


@slow
@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_a_public_repository_is_refused_unless_asked_for(run, hub, online, dry):
    hub.repos[REPO] = repo = Repo(private=False)
    refused = online("publish", run, REPO, "--overwrite", *dry)
    assert refused.code == 2 and "--public" in refused.err and not hub.writes()
    assert online("publish", run, REPO, "--public", *dry).code == 0
    assert set(repo.files) == (set() if dry else FILES)


@slow
@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_another_model_is_replaced_only_when_asked(run, hub, online, name):
    hub.repos[REPO] = repo = Repo(private=True)
    repo.commit({name: b"other weights"})
    for flags in ([], ["--dry-run"], ["--public"]):
        refused = online("publish", run, REPO, *flags)
        assert refused.code == 2 and "--overwrite" in refused.err and not hub.writes()
    assert online("publish", run, REPO, "--overwrite").code == 0 and set(repo.files) >= FILES


@slow
@pytest.mark.parametrize(
    "call",
    [
        "push_to_hub(REPO)",
        "push_to_hub(REPO, private=None)",
        "save_pretrained(OUT, repo_id=REPO, push_to_hub=True)",
    ],
)
def test_python_refuses_the_same(run, hub, online, tmp_path, call):
    code = (
        f"from fairdisco_hub import FairDisCo, FairDiscoError\nREPO, OUT = {REPO!r}, {str(tmp_path)!r}\n"
        f"try: FairDisCo.from_pretrained({str(run)!r}).{call}\nexcept FairDiscoError as error: print(error)"
    )
    hub.repos[REPO] = repo = Repo(private=False)
    repo.commit({"model.safetensors": b"other weights"})
    assert "private=False" in online(python=code).out
    repo.private = True
    assert "overwrite=True" in online(python=code).out and len(repo.commits) == 2 and not hub.blobs


@slow
def test_a_new_card_needs_no_flag_unless_the_one_on_the_hub_was_edited(model, hub, online):
    card = model / "README.md"
    generated = card.read_text()
    for note in ("A first note.\n", "Another one.\n"):
        card.write_text(generated + note)
        assert online("publish", model, REPO).code == 0
    repo = hub.repos[REPO]
    assert repo.files["README.md"].endswith(b"Another one.\n")
    warned = ("## Licence\n", "## Licence\n\nWithdrawn by the ethics board.\n")
    repo.commit(repo.files | {"README.md": repo.files["README.md"].decode().replace(*warned).encode()})
    refused = online("publish", model, REPO)
    assert refused.code == 2 and "Withdrawn" in refused.err
    card.write_text(card.read_text().replace(*warned))
    assert online("publish", model, REPO).code == 0 and b"Withdrawn" in repo.files["README.md"]


@slow
def test_a_model_that_an_earlier_release_published_is_published_again(hub, online):
    released = Path(__file__).parents[1] / "released/872c28b/run/model"
    hub.add(REPO, released)
    done = online("publish", released, REPO, "--public", "--licence", "cc-by-nc-4.0")
    assert done.code == 0, done.err


@slow
def test_a_dry_run_that_cannot_reach_the_hub_says_so(run, hub, online):
    hub.drop = "/api/"
    done = online("publish", run, REPO, "--dry-run")
    assert done.code == 0 and f"Could not check whether {REPO} is public" in done.out


@slow
def test_a_dry_run_lists_and_sends_nothing(model, hub, online):
    make_private_data(model)
    done = online("publish", model, REPO, "--dry-run", "--json", env={"HF_TOKEN": ""})
    assert set(json.loads(done.out)["files"]) == FILES - {"fairdisco/training-hashes.txt"}
    assert "no token" in json.loads(done.out)["unchecked"]
    assert "licence is unknown" in done.err and hub.requests == []


@slow
def test_private_data_needs_a_licence_and_its_hashes_go_only_on_request(model, hub, online):
    make_private_data(model)
    refused = online("publish", model, REPO)
    assert refused.code == 2 and "--licence" in refused.err and hub.requests == []
    assert online("publish", model, REPO, "--licence", "cc-by-nc-4.0", "--hashes").code == 0
    assert set(hub.repos[REPO].files) == FILES
    assert b"license: cc-by-nc-4.0" in hub.repos[REPO].files["README.md"]
    assert online("publish", model, REPO, "--licence", "cc-by-nc-4.0").code == 0
    assert set(hub.repos[REPO].files) == FILES - {"fairdisco/training-hashes.txt"}


def test_a_terminal_is_asked_for_the_licence(model, cli, monkeypatch):
    make_private_data(model)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *_, **__: "Not an id!")
    done = cli("publish", model, REPO)
    assert done.code == 2 and "'Not an id!' is not a licence id" in done.err


@pytest.mark.parametrize("repo", ["no-owner", "a/b/c", "with space/x"])
def test_a_malformed_repository_id(run, cli, repo):
    done = cli("publish", run, repo, "--dry-run")
    assert done.code == 2 and "owner/name" in done.err


@slow
@pytest.mark.parametrize(("token", "message"), [("", "hf auth login"), ("hf_wrong", "refused to write")])
def test_a_missing_or_refused_token(run, hub, online, token, message):
    done = online("publish", run, REPO, env={"HF_TOKEN": token})
    assert done.code == 2 and message in done.err and not hub.repos


@slow
def test_a_dropped_connection_leaves_nothing_and_a_second_try_works(run, hub, online):
    hub.drop = "/commit/"
    done = online("publish", run, REPO)
    assert done.code == 2 and "second try is safe" in done.err
    assert hub.repos[REPO].files == {}
    hub.drop = None
    assert online("publish", run, REPO).code == 0
    assert set(hub.repos[REPO].files) == FILES


@slow
def test_weights_that_arrive_changed_are_caught(run, hub, online):
    def shifted(name, contents):
        if name != "model.safetensors":
            return contents
        tensors = load(contents)
        return save(tensors | {"fc.bias": tensors["fc.bias"] + torch.tensor([0.5, 0, 0])})

    hub.tamper = shifted
    done = online("publish", run, REPO)
    assert done.code == 2 and "logits differ from the local model's by 0.5" in done.err


@slow
def test_push_to_hub_keeps_the_card_until_the_weights_change(run, hub, online):
    loading = f"from fairdisco_hub import FairDisCo; model = FairDisCo.from_pretrained({str(run)!r})\n"
    assert online(python=f"{loading}model.push_to_hub({REPO!r})").code == 0
    repo = hub.repos[REPO]
    assert repo.private and set(repo.files) == FILES and b"model-index" in repo.files["README.md"]
    changed = (
        f"{loading}model.net.fc.bias.data += 1; model.push_to_hub({REPO!r}, licence='mit', overwrite=True)"
    )
    assert online(python=changed).code == 0
    of_the_old_weights = {"fairdisco/result.json", "fairdisco/results.svg", "fairdisco/familiarity.json"}
    assert set(repo.files) == FILES - of_the_old_weights
    assert b"model-index" not in repo.files["README.md"]


@slow
def test_published_found_benchmarked_and_ranked(run, hub, online, tmp_path):
    assert online("publish", run, REPO, "--public").code == 0
    pinned = hub.add("someone/timm", timm_checkpoint(tmp_path / "timm"))
    hub.add("someone/timm", timm_checkpoint(tmp_path / "later", labels=["cat", "dog"]))
    hub.add("someone/vit", transformers_checkpoint(tmp_path / "vit", kind="vit"))
    (tmp_path / "entry.yaml").write_text(f"hub_id: someone/timm\nrevision: '{pinned}'\nname: Submitted\n")
    models = [tmp_path / "entry.yaml", "someone/vit@main", "someone/absent", "--from-hub"]
    flags = ["--data", DATA, "--precision", "fp32", "--json"]
    done = online("benchmark", *models, *flags, "--out", tmp_path / "results")
    entry, vit, absent, ours = json.loads(done.out)
    assert done.code == 2 and "Hub gave no model" in absent["error"]
    assert entry["record"]["model"]["revision"] == pinned
    assert vit["record"]["model"]["revision"] == hub.repos["someone/vit"].head
    assert ours["record"]["overlap"] == {"images": 0, "left_out": 0} and vit["record"]["overlap"] is None
    for name, trained in json.loads((run / "result.json").read_text())["audit"]["groups"].items():
        scored = ours["record"]["audit"]["groups"][name]
        # A batch's size changes the last bits of a probability.
        assert scored.pop("calibration_error") == pytest.approx(trained.pop("calibration_error"), abs=1e-4)
        assert scored | {"unanswered": None} == trained  # Only a benchmark counts those.

    ranked = online("leaderboard", tmp_path / "results", "--out", tmp_path / "site", "--json")
    (board,) = json.loads(ranked.out)["boards"]
    assert {entry["name"] for entry in board["entries"]} == {REPO, "Submitted", "someone/vit"}


@slow
def test_oversized_and_pickled_checkpoints_are_not_even_downloaded(hub, online, tmp_path):
    hub.add("someone/huge", timm_checkpoint(tmp_path / "a"))
    (tmp_path / "a/model.safetensors").rename(tmp_path / "a/pytorch_model.bin")
    hub.add("someone/pickled", tmp_path / "a")
    hub.claimed_sizes = {"model.safetensors": 2**40}
    done = online("benchmark", "someone/huge", "someone/pickled", "--data", DATA, "--out", tmp_path, "--json")
    huge, pickled = json.loads(done.out)
    assert "the limit is 8 GiB" in huge["error"] and "never read" in pickled["error"]
    assert not [request for request in hub.requests if request.endswith((".bin", ".safetensors"))]


@slow
def test_a_rate_limit_is_named(run, hub, online, tmp_path):
    hub.add("someone/timm", timm_checkpoint(tmp_path / "timm"))
    hub.limited = True
    training = ["train", "--data", DATA, "--out", tmp_path / "run", "--backbone", "hf-hub:someone/timm"]
    Image.new("RGB", (40, 30)).save(photo := tmp_path / "photo.jpg")
    for command in (["publish", run, REPO], ["predict", "someone/timm", photo], training):
        done = online(*command)
        assert done.code == 2 and "limiting your requests (HTTP 429)" in done.err, done.err
