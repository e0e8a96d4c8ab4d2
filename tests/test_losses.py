import json
import math

import pytest
import torch

from fairdisco_hub.losses import confusion_loss, contrastive_loss, independence_weights, scale_gradient

# The paper's Table 1: benign, malignant and non-neoplastic by skin type.
TABLE_1 = [[444, 671, 475, 367, 159, 44], [453, 742, 456, 301, 147, 61], [2050, 3395, 2377, 2113, 1227, 530]]


def test_equations_1_and_2_match_the_reference(shared):
    case = json.loads((shared / "reference" / "losses.json").read_text())
    projections, logits = (
        torch.tensor(case[key], dtype=torch.float64) for key in ("projections", "skin_type_logits")
    )
    contrast = contrastive_loss(projections, torch.tensor(case["labels"]), case["temperature"])
    assert contrast.item() == pytest.approx(case["contrastive_loss"], abs=1e-9)
    assert confusion_loss(logits).item() == pytest.approx(case["confusion_loss"], abs=1e-9)


def test_equation_1_by_hand():
    logits = torch.tensor([[0.25, 0.75]]).log()
    assert confusion_loss(logits).item() == pytest.approx(-(math.log(0.25) + math.log(0.75)) / 2)


def test_equation_2_by_hand_keeps_other_positives_out_of_the_denominator():
    # Three alike and one at right angles: each pair gives -log(e^2 / (e^2 + e^0)); the fourth is no anchor.
    projections = torch.tensor([[1.0, 0], [2, 0], [3, 0], [0, 1]])
    loss = contrastive_loss(projections, torch.tensor([0, 0, 0, 1]), temperature=0.5)
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-2)))


def test_equation_4_on_the_full_table():
    weights = independence_weights(torch.tensor(TABLE_1, dtype=torch.float64))
    assert weights[0, 5].item() == pytest.approx(1.94683533, abs=1e-8)
    assert weights[1, 0].item() == pytest.approx(0.87758684, abs=1e-8)


def test_equation_4_gives_an_empty_cell_no_weight():
    assert independence_weights(torch.tensor([[2, 0], [1, 1]])).tolist() == [[0.75, 0], [1.5, 0.5]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("scale", [0, 1, 1e4])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_losses_and_gradients_stay_finite(dtype, scale, labels):
    values = (torch.randn(4, 6, generator=torch.Generator().manual_seed(0)) * scale).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        contrast = contrastive_loss(values.to(dtype), torch.tensor(labels), 0.01)
        confusion = confusion_loss(values.to(dtype))
    (contrast + confusion).backward()
    assert contrast.isfinite() and confusion.isfinite()
    if scale or dtype != torch.float16:  # The slope of a cosine at the origin is past fp16's range.
        assert values.grad.isfinite().all()
    if len(set(labels)) != 2:
        assert contrast == 0


def test_reversal_passes_values_and_flips_gradients():
    values = torch.tensor([1.0, 2.0], requires_grad=True)
    scale_gradient(values, -0.5).square().sum().backward()
    assert values.grad.tolist() == [-1.0, -2.0]
