"""`load_dataset`, and data that comes as a `datasets` dataset."""

import json
import shutil

import datasets
import numpy as np
import pytest
import yaml
from PIL import Image

from fairdisco_hub import FairDiscoError, load_dataset
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny, encoded, numbers_shown, picture

READ = """
import json
from unittest import mock
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions

with mock.patch("datasets.config.HF_HUB_OFFLINE", {offline}):
    info = prepare({address!r}, DataOptions()).info
print(json.dumps([info.name, info.table_rows, info.hub.model_dump()]))
"""


@pytest.fixture
def dataset(rows):
    """With the trap of `ClassLabel`: the skin type "1" is the number 0."""
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["malignant", "benign"]),
        "skin_type": datasets.ClassLabel(names=[*"123456"]),
    }
    columns = {
        "image": [
            {"bytes": encoded(picture(number)), "path": name} for number, name in rows["image"].items()
        ],
        "label": [1, 0] * 30,
        "skin_type": [number // 10 for number in range(60)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def write_repository(folder, dataset, default=None):
    """Two configurations as `push_to_hub` lays them out: `near` has 48 and 12 rows, and `far` 30 and 6."""
    parts = {"near": (range(48), range(48, 60)), "far": (range(30), range(54, 60))}
    configs = []
    for name, numbers in parts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for split, own in zip(("train", "test"), numbers, strict=True):
            dataset.select(own).to_parquet(folder / name / f"{split}-00000-of-00001.parquet")
        files = [{"split": split, "path": f"{name}/{split}-*"} for split in ("train", "test")]
        configs.append({"config_name": name, "data_files": files, "default": name == default})
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")
    return folder


def test_load_dataset_gives_the_rows_that_training_uses(folder, rows):
    loaded, prepared = load_dataset(folder, fold=2), prepare(folder, DataOptions(fold=2))
    assert list(loaded) == ["train", "validation", "test"]
    for split, part in loaded.items():
        assert list(part["id"]) == prepared.rows["id"][prepared.rows["split"] == split].tolist()
        for example in part:
            number = example["image"].getpixel((0, 0))[0]
            label = part.features["label"].int2str(example["label"])
            assert [example["id"], label, example["group"]] == rows.loc[number].tolist()
    assert list(load_dataset(folder, protocol="all")) == ["test"]
    again = prepare(loaded, DataOptions())
    assert again.info.digest == prepared.info.digest


def test_load_dataset_has_our_colours_numbered_classes_and_warnings(folder, rows):
    Image.fromarray(np.full((8, 8), 90 * 257, dtype=np.uint16)).save(folder / "images/000.png")
    (folder / "images/059.png").unlink()
    test = load_dataset(rows.assign(label=[1, 10, 2] * 20), images=folder, protocol="all")["test"]
    assert test[0]["image"].getpixel((0, 0)) == (90, 90, 90)
    assert (test.features["label"].names, test[:3]["label"]) == (["1", "2", "10"], [0, 2, 1])
    assert "Partial data: 59 of the 60" in test.info.description


def test_a_dataset_in_every_form_equals_the_folder(folder, dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved")
    (tmp_path / "repository/data").mkdir(parents=True)
    dataset.to_parquet(parquet := tmp_path / "repository/data/train-00000-of-00001.parquet")
    wanted = prepare(folder, DataOptions()).info.digest
    forms = [
        dataset,
        dataset.shuffle(0),
        datasets.DatasetDict(train=dataset),
        tmp_path / "saved",
        parquet,
        parquet.parents[1],
    ]
    assert [prepare(form, DataOptions()).info.digest for form in forms] == [wanted] * len(forms)


def test_pictures_in_memory_and_with_no_names(rows):
    frame = rows.drop(columns="image").assign(photo=[picture(number) for number in range(60)])
    for data in (frame, datasets.Dataset.from_dict(frame.to_dict("list"))):
        prepared = prepare(data, DataOptions(), Tiny())
        assert prepared.rows["id"].tolist() == [f"row-{number + 1}" for number in numbers_shown(prepared)]
        assert len(prepared.rows) == 60
    with pytest.raises(FairDiscoError, match="The data is a list"):
        load_dataset([1, 2])


def test_a_url_is_not_fetched(hub, rows):
    rows["image"] = f"{hub.url}/" + rows["image"]
    for data in (rows, datasets.Dataset.from_pandas(rows).cast_column("image", datasets.Image())):
        with pytest.raises(FairDiscoError, match="URLs are not fetched"):
            load_dataset(data)
    assert hub.requests == []


def test_a_folder_with_several_configurations(dataset, tmp_path, caplog):
    folder = write_repository(tmp_path / "lesions", dataset)
    for name, rows, tested in [("near", 60, 12), ("far", 36, 6)]:
        info = prepare(f"{folder}:{name}", DataOptions()).info
        assert (info.name, info.table_rows, info.sizes["test"]) == (f"lesions:{name}", rows, tested)
    with pytest.raises(FairDiscoError, match=r"no default configuration\. It has near.* far.*lesions:near"):
        load_dataset(folder)
    with pytest.raises(FairDiscoError, match=r"no configuration 'nearer'\. It has near"):
        load_dataset(f"{folder}:nearer")
    with caplog.at_level("INFO", "fairdisco_hub"):
        assert prepare(write_repository(folder, dataset, "far"), DataOptions()).info.table_rows == 36
    assert "Reading far, the default" in caplog.text


def test_configurations_that_are_folders_of_images(folder, rows, tmp_path):
    for name, part in {"near": rows[:40], "far": rows[40:]}.items():
        (place := tmp_path / "lesions" / name).mkdir(parents=True)
        part.rename(columns={"image": "file_name"}).to_csv(place / "metadata.csv", index=False)
        for image in part["image"]:
            shutil.copy(folder / "images" / image, place)
    configs = [{"config_name": name, "data_dir": name} for name in ("near", "far")]
    (tmp_path / "lesions/README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")
    prepared = prepare(f"{tmp_path}/lesions:far", DataOptions(protocol="all"), Tiny())
    assert sorted(numbers_shown(prepared)) == list(range(40, 60))


@pytest.mark.parametrize("readme", [b"# Notes", b"---\nconfigs: 3\n---\n", b"---\n[\n---\n", b"\xff\xfe"])
def test_a_folder_that_declares_no_configurations_is_read_as_it_is(folder, readme):
    (folder / "README.md").write_bytes(readme)
    assert prepare(folder, DataOptions()).info.table_rows == 60
    with pytest.raises(FairDiscoError, match="Leave out ':near'"):
        load_dataset(f"{folder}:near")


@pytest.mark.slow
def test_a_hub_dataset_through_the_real_client(hub, online, dataset, tmp_path):
    (folder := tmp_path / "repository").mkdir()
    for split, numbers in {"train": range(48), "test": range(48, 60)}.items():
        dataset.select(numbers).to_parquet(folder / f"{split}.parquet")
    hub.add("datasets/clinic/lesions", folder)
    found = online("data", "clinic/lesions", "--json")
    assert found.code == 0, found.err
    summary = json.loads(found.out)
    assert (summary["name"], summary["usable_rows"]) == ("clinic/lesions", 60)
    assert summary["splits"]["test"] == {"benign": {"5": 1, "6": 5}, "malignant": {"5": 1, "6": 5}}
    absent = online("data", "clinic/typo")
    assert absent.code == 2 and "did not load as a Hub dataset" in absent.err


@pytest.mark.slow
def test_a_hub_datasets_configuration_and_revision(hub, online, dataset, tmp_path):
    folder = write_repository(tmp_path / "repository", dataset)
    first = hub.add("datasets/clinic/parts", folder)
    hub.repos["datasets/clinic/parts"].refs["v1"] = first
    dataset.select(range(50, 60)).to_parquet(folder / "far/test-00000-of-00001.parquet")
    second = hub.add("datasets/clinic/parts", folder)

    def read(address, offline=False):
        done = online(python=READ.format(address=address, offline=offline))
        return json.loads(done.out) if done.code == 0 else done.err

    def expect(configuration, commit, rows):
        origin = {"id": "clinic/parts", "configuration": configuration, "revision": commit}
        return [f"clinic/parts:{configuration}", rows, origin]

    assert read("clinic/parts:near") == expect("near", second, 60)
    assert read(f"clinic/parts:far@{first}") == read("clinic/parts:far@v1") == expect("far", first, 36)
    assert read("clinic/parts:far") == expect("far", second, 40)
    assert "Name one, as in clinic/parts:near" in read("clinic/parts")
    assert "no configuration 'mid'" in read("clinic/parts:mid")
    assert "'v9' doesn't exist" in read("clinic/parts:far@v9")
    assert read(f"clinic/parts:far@{second}", offline=True) == expect("far", second, 40)
    assert f"latest commit is {second}" in read(f"clinic/parts:far@{first}", offline=True)
