import json
import shutil

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.images.augment import draw_warps, warp
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models import network
from fairdisco_hub.models.network import digest_tensors
from fairdisco_hub.models.precision import choose_device, fastest_precision, memory_format, precision_used
from tests.models.conftest import LABELS, tiny
from tests.support.precision import choosing_fp32_precision


@given(st.integers(9, 150), st.integers(9, 150), st.integers(8, 70))
def test_the_test_view_is_timms_transform(width, height, size):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))
    stock = timm.data.create_transform(size, crop_pct=0.875, interpolation="bilinear", normalize=False)
    framing = Framing(size)
    assert torch.equal(framing.test_view(torch.from_numpy(framing(image))[None])[0], stock(image).float())


def test_a_warp_crops_flips_and_turns_as_its_matrix_says():
    square = torch.randint(0, 256, (1, 16, 16, 3), dtype=torch.uint8)
    centre = square[0, 1:15, 1:15].permute(2, 0, 1).float()
    maps = 0.875 * torch.tensor([[[1.0, 0, 0], [0, 1, 0]], [[-1, 0, 0], [0, 1, 0]], [[0, -1, 0], [1, 0, 0]]])
    expected = torch.stack([centre, centre.flip(2), centre.rot90(1, (1, 2))])
    torch.testing.assert_close(warp(square.expand(3, -1, -1, -1), maps, 14), expected, atol=1e-2, rtol=0)


def test_each_image_gets_its_own_draw_within_the_papers_ranges():
    warps = draw_warps(np.random.default_rng(0), 2000, Framing(224))
    area = torch.linalg.det(warps[:, :, :2]) / 0.875**2
    degrees = torch.atan(warps[:, 1, 0] / warps[:, 1, 1]).rad2deg()
    assert len(warps.unique(dim=0)) == 2000
    assert 0.8 <= area.abs().min() < 0.81 and 0.99 < area.abs().max() <= 1
    assert 0.45 < (area < 0).float().mean() < 0.55
    assert 14.9 < degrees.abs().max() <= 15


def test_files_folders_images_and_batch_sizes_agree(pictures):
    model, files = tiny().train(), sorted(pictures.iterdir())
    expected = [pytest.approx(model.predict(str(file))[0], abs=1e-5) for file in files]
    assert model.predict(pictures, batch_size=3) == expected
    assert model.predict([Image.open(files[0]), *files[1:]]) == expected
    assert model.training
    first, second = model.predict(files[:2])
    assert list(first) == LABELS and sum(first.values()) == pytest.approx(1) and first != second
    assert model.predict(files[0], precision="bf16")[0] not in (first, {})


def test_a_batch_goes_in_passes_and_gives_the_plain_networks_answers(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    model, groups, seen = tiny("test_vit", heads=["group_input"]), torch.arange(6), []
    pixels = np.random.default_rng(0).integers(0, 256, (6, 48, 48, 3), dtype=np.uint8)
    model.net.blocks[-1].mlp.register_forward_hook(lambda *call: seen.append(tuple(call[2].shape[:2])))
    answers = model.predict(pixels, skin_type=list("123456"))
    with torch.no_grad():
        expected = model(model.normalise(torch.from_numpy(pixels).permute(0, 3, 1, 2).float()), groups)
    np.testing.assert_allclose([list(row.values()) for row in answers], expected.softmax(dim=1), atol=1e-5)
    assert seen == [(4, 1), (2, 1), (6, 10)]  # The class token alone, and then with its nine patches again.


def test_the_weights_are_digested_again_only_when_they_change(monkeypatch):
    model, digests = tiny(), []
    monkeypatch.setattr(
        network, "digest_tensors", lambda state: digests.append(digest_tensors(state)) or digests[-1]
    )
    assert model.weights_digest() == model.weights_digest() and len(digests) == 1
    model.get_classifier().bias.data[0] += 1  # Through `data`, which torch does not count as a change.
    assert model.weights_digest() == digest_tensors(model.state_dict()) != digests[0]


def test_atrb_asks_for_the_skin_type(pictures):
    model = tiny(heads=["group_input"], group_names=["1-2", "3-4", "5-6"])
    with pytest.raises(FairDiscoError, match="needs the skin type"):
        model.predict(pictures)
    with pytest.raises(FairDiscoError, match="skin type"):
        model(torch.zeros(1, 3, 48, 48))
    with pytest.raises(FairDiscoError, match="4 images and 2 skin types"):
        model.predict(pictures, skin_type=[1, 2])
    light, dark = (model.predict(pictures, skin_type=name) for name in ("1-2", "VI"))
    assert light != dark
    assert model.predict(pictures, skin_type=[1, 2, 5, "56"]) == light[:2] + dark[2:]


def test_a_bad_file_in_a_folder_is_reported_and_the_rest_go_on(cli, tmp_path, pictures):
    folder = shutil.copytree(pictures, tmp_path / "photos")
    (folder / "00.jpg").write_text("<html>404</html>")
    model = tiny()
    model.save_pretrained(tmp_path / "model")
    result = cli("predict", tmp_path / "model", folder, "--json")
    answers = json.loads(result.out)
    unread = answers.pop(1)
    assert (unread["verdict"], unread["label"]) == ("no answer", None) and "cannot be read" in unread[
        "reason"
    ]
    assert unread == {"image": str(folder / "00.jpg")} | model.assess(folder)[1]
    assert result.code == 0 and "00.jpg" in result.err
    assert [answer["probabilities"] for answer in answers] == [row for row in model.predict(folder) if row]
    assert [answer["image"] for answer in answers] == [str(folder / f"{index}.png") for index in range(4)]
    assert all(
        max(item["probabilities"].values()) == item["probabilities"][item["label"]] for item in answers
    )
    assert cli("predict", tmp_path / "model", folder / "00.jpg").code == 2
    assert "no file or folder" in cli("predict", tmp_path / "model", folder / "absent.jpg").err


@pytest.mark.parametrize(
    ("name", "avx512_bf16", "amx", "expected"),
    [
        ("AMD EPYC 9B14", True, False, "bf16"),
        ("AMD EPYC 7B13", False, False, "fp32"),
        ("Intel Xeon", True, True, "bf16"),
        ("Intel Xeon", True, False, "fp32"),
    ],
)
def test_bf16_is_chosen_only_on_processors_that_gain_from_it(monkeypatch, name, avx512_bf16, amx, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name}, raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: avx512_bf16)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    assert fastest_precision(torch.device("cpu")) == expected


def test_arrays_and_tensors_agree_with_the_file(pictures):
    model, array = tiny(), np.array(Image.open(pictures / "0.png"))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    (expected,) = model.predict(pictures / "0.png")
    for single in (array, array / 255, array.astype(int), tensor, (tensor / 255).requires_grad_()):
        assert model.predict(single) == [expected]
    for pair in (
        np.stack([array] * 2),
        torch.stack([tensor] * 2),
        [array, tensor],
        np.array([str(pictures / "0.png")] * 2),
    ):
        assert model.predict(pair) == [pytest.approx(expected, abs=1e-5)] * 2
    assert model.predict(array[..., 0]) == model.predict(Image.fromarray(array[..., 0]))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((3, 40, 3), np.uint8), "which axis"),
        (np.zeros((5, 40, 40), np.uint8), "which axis"),
        (np.zeros(5), "which axis"),
        (torch.linspace(-2, 2, 300).reshape(1, 3, 10, 10), "normalised already"),
        (np.full((9, 9, 3), np.nan), "scale is unknown"),
        (np.full((9, 9, 3), 200, np.uint16), "scale is unknown"),
        ("", "path is empty"),
        (None, "Cannot classify a NoneType"),
    ],
)
def test_what_is_ambiguous_is_refused(images, message):
    with pytest.raises(FairDiscoError, match=message):
        tiny().predict(images)


@pytest.mark.parametrize("options", [{}, {"neck_width": 16}])
def test_embed_gives_what_the_classifier_reads(pictures, tmp_path, options):
    folder = shutil.copytree(pictures, tmp_path / "photos")
    (folder / "9.jpg").write_text("damaged")
    model = tiny(**options)
    z = model.embed(folder, batch_size=3)
    assert z.shape == (5, model.head_hidden_size) and np.isnan(z[4]).all()
    chances = model.get_classifier()(torch.from_numpy(z[:4])).softmax(dim=1).detach()
    np.testing.assert_allclose(chances, [list(row.values()) for row in model.predict(pictures)], atol=1e-5)
    assert model.embed([]).shape == (0, model.head_hidden_size)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_in_half_precision_predicts(pictures, dtype):
    expected = [pytest.approx(row, abs=0.05) for row in tiny().predict(pictures)]
    assert tiny().to(dtype).predict(pictures) == expected


def test_one_logit_is_read_with_a_sigmoid(pictures, tmp_path):
    model = FairDisCo("test_resnet", label_names=["malignant"], image_size=32)
    model.get_classifier().load_state_dict({"weight": torch.zeros(1, 96), "bias": torch.tensor([3.0]).log()})
    model.save_pretrained(tmp_path)
    answer = FairDisCo.from_pretrained(tmp_path).predict(pictures)[0]
    assert answer == pytest.approx({"not malignant": 0.25, "malignant": 0.75})


def test_atrb_adds_nothing_for_an_unknown_skin_type(pictures):
    model = tiny(heads=["group_input"])
    untyped = model.predict(pictures, skin_type=[None, np.nan, None, None])
    assert untyped != model.predict(pictures, skin_type=1)
    model.heads.group_input.weight.data.zero_()
    assert untyped == model.predict(pictures, skin_type=1)


def test_a_device_is_present_or_refused_with_those_that_are(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [str(choose_device(name)) for name in (None, "CPU", "cuda:1")] == ["cuda", "cpu", "cuda:1"]
    with pytest.raises(FairDiscoError, match=r"no device cuda:2.*cuda:0, cuda:1"):
        choose_device("cuda:2")
    with pytest.raises(FairDiscoError, match="Unknown device 'gpu'"):
        choose_device("gpu")
    assert memory_format(torch.device("mps")) == torch.contiguous_format


@pytest.mark.parametrize(
    ("capability", "allowed", "name"), [(8, True, "tf32"), (8, False, "fp32"), (7, True, "fp32")]
)
def test_tf32_is_named(monkeypatch, capability, allowed, name):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    assert precision_used(torch.device("cuda"), "fp32") == name
    assert precision_used(torch.device("cpu"), "fp32") == "fp32"


@pytest.mark.parametrize(("chosen", "name"), [("ieee", "fp32"), ("tf32", "tf32")])
def test_tf32_is_named_when_it_was_chosen_in_the_newer_way(monkeypatch, chosen, name):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    with choosing_fp32_precision(chosen):
        assert precision_used(torch.device("cuda"), "fp32") == name


@pytest.mark.parametrize("whole_frame", [True, False])
def test_only_a_whole_frame_model_gets_a_large_jpeg_at_reduced_size(tmp_path, monkeypatch, whole_frame):
    blotches = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn.
    Image.fromarray(blotches).resize((800, 600)).save(tmp_path / "large.jpg", exif=exif)
    model, sizes, frame = (
        FairDisCo("test_resnet", image_size=32, whole_frame=whole_frame),
        [],
        Framing.__call__,
    )
    monkeypatch.setattr(
        Framing, "__call__", lambda self, image: sizes.append(image.size) or frame(self, image)
    )
    (in_full,) = model.predict(Image.open(tmp_path / "large.jpg"))
    assert model.predict(tmp_path / "large.jpg") == [pytest.approx(in_full, abs=2e-3)]
    # An eighth would leave 75 pixels, which is under three times 32.
    assert sizes == [(600, 800), (150, 200) if whole_frame else (600, 800)]
