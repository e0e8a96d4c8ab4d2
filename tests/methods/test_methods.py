import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cross_entropy

from fairdisco_hub import FairDisCo
from fairdisco_hub.methods import method_class
from fairdisco_hub.methods.base import Batch, TrainingRows, balance_cells
from fairdisco_hub.methods.finer import FinerDiagnosis
from fairdisco_hub.methods.registry import BUILT_IN_METHODS
from fairdisco_hub.training.loop import draw_epoch

LABELS, GROUPS = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1]), torch.tensor([0, 0, 0, 1, 0, 0, 1, 1])
CELLS = torch.tensor([[3, 1], [2, 2]])
PARTS = {
    "backbone": "net.conv1.",
    "classifier": "net.fc.",
    "group": "heads.group.",
    "projection": "heads.proj",
}


def build(name, **options):
    return method_class(name)(CELLS, 2.0, 0.8, options)


def terms_of(method):
    torch.manual_seed(0)
    model = FairDisCo("test_resnet", 2, group_names=["1", "2"], heads=method.heads)
    z = model.forward_head(model.forward_features(torch.randn(8, 3, 32, 32)), pre_logits=True)
    batch = Batch(z, model.get_classifier()(z), LABELS, GROUPS)
    return model, batch, method.losses(model, batch, 0.5)


@pytest.mark.parametrize(
    ("term", "reaches"),
    [
        ("diagnosis", {"backbone", "classifier"}),
        ("skin_type", {"group"}),
        ("confusion", {"backbone", "group"}),
        ("contrastive", {"backbone", "projection"}),
    ],
)
def test_equation_3_routes_each_gradient(term, reaches):
    model, _, terms = terms_of(build("fairdisco"))
    terms[term].backward()
    moved = [name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()]
    assert {
        part for part, prefix in PARTS.items() if any(name.startswith(prefix) for name in moved)
    } == reaches


def test_alpha_and_beta_weigh_their_terms_and_alpha_can_ramp():
    assert build("fairdisco").loss_weights(0) == {"confusion": 2.0, "contrastive": 0.8}
    ramped = build("fairdisco", alpha_ramp=0.5)
    assert [ramped.loss_weights(at)["confusion"] for at in (0, 0.25, 0.9)] == [0, 1, 2]


def test_the_adversary_learns_and_the_backbone_gets_the_opposite():
    model, batch, terms = terms_of(build("adversarial"))
    watched = [model.heads.group.weight, model.net.conv1[0].weight]
    head, backbone = torch.autograd.grad(terms["skin_type"], watched, retain_graph=True)
    plain = torch.autograd.grad(cross_entropy(model.heads.group(batch.z), GROUPS), watched)
    torch.testing.assert_close((head, backbone), (plain[0], -2 * plain[1]))


def test_rewt_and_balanced_heads_weigh_cells_as_worked_by_hand():
    _, batch, terms = terms_of(build("rewt"))
    by_hand = torch.tensor([5 / 6, 5 / 6, 5 / 6, 3 / 2, 5 / 4, 5 / 4, 3 / 4, 3 / 4])
    expected = (cross_entropy(batch.logits, LABELS, reduction="none") * by_hand).mean()
    torch.testing.assert_close(terms["diagnosis"], expected)
    balanced = build("fairdisco", balance_groups=True).group_weights(batch)
    assert balanced.tolist() == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("name", "shares"),
    [("base", [0.45, 0.05, 0.25, 0.25]), ("resm", [0.25] * 4), ("rewt", [0.72, 0.08, 0.1, 0.1])],
)
def test_each_method_draws_cells_in_its_own_shares(name, shares):
    cells = np.repeat([0, 1, 2, 3], [14400, 1600, 2000, 2000])
    drawn = draw_epoch(np.random.default_rng(0), cells // 2, cells % 2, method_class(name).sampling, 50)
    assert np.bincount(cells[drawn.ravel()]) / 20000 == pytest.approx(shares, abs=0.01)


def test_groupdro_moves_weight_to_the_worst_cell():
    logits = torch.zeros(8, 2)
    logits[3, 1] = math.log(7)  # The one image of cell (0, 1) now costs log 8; the others log 2.
    loss = build("groupdro", step_size=1).losses(None, Batch(logits, logits, LABELS, GROUPS), 0)["diagnosis"]
    assert loss.item() == pytest.approx((8 * math.log(8) + 3 * 2 * math.log(2)) / 14)


@pytest.fixture
def leaky():
    """Features in which one direction gives the class and another the group, on unequal cells."""
    torch.manual_seed(0)
    cells = torch.repeat_interleave(torch.arange(4), torch.tensor([300, 40, 60, 200]))
    labels, groups = cells // 2, cells % 2
    z = torch.randn(600, 5) + 2 * labels[:, None] * torch.eye(5)[0] + 3 * groups[:, None] * torch.eye(5)[1]
    return Batch(z, z, labels, groups), cells


def test_erasure_gives_groups_one_mean_and_folds_into_the_classifier(leaky):
    train, cells = leaky
    classifier = torch.nn.Linear(5, 2)
    before = torch.nn.Linear(5, 2)
    before.load_state_dict(classifier.state_dict())
    erased = build("erasure").finish(classifier, train)(train.z)
    means = torch.stack([erased[cells == cell].mean(dim=0) for cell in range(4)])
    torch.testing.assert_close(means[0] + means[2], means[1] + means[3], atol=1e-4, rtol=0)
    assert (means[2:, 0].mean() - means[:2, 0].mean()).item() == pytest.approx(2, abs=0.3)
    torch.testing.assert_close(classifier(train.z), before(erased), atol=1e-4, rtol=0)


def test_dfr_is_scikit_learns_weighted_ridge_regression(leaky):
    train, cells = leaky
    classifier = torch.nn.Linear(5, 2)
    build("dfr", penalty=0.1).finish(classifier, train)
    standard = ((train.z - train.z.mean(dim=0)) / train.z.std(dim=0)).numpy()
    shares = (1 / 4 / torch.bincount(cells)[cells]).numpy()
    # Two softmax rows of +-w/2 cost half of what one logistic row w does.
    oracle = LogisticRegression(C=2 / 0.1, tol=1e-8).fit(standard, train.labels, sample_weight=shares)
    ours = classifier(train.z).softmax(dim=1).detach().numpy()
    np.testing.assert_allclose(ours, oracle.predict_proba(standard), atol=2e-3)


@pytest.mark.parametrize(("name", "shrinks"), [("base", False), ("fairdisco-no-contrast", True)])
def test_the_confusion_loss_shrinks_the_groups_direction_and_spares_the_classs(name, shrinks):
    torch.manual_seed(0)
    labels, groups = torch.randint(2, (2, 512))
    inputs = torch.stack([labels, groups], dim=1) * 2.0 - 1 + 0.3 * torch.randn(512, 2)
    model = torch.nn.Module()
    model.gains, model.classifier = torch.nn.Parameter(torch.ones(2)), torch.nn.Linear(2, 2)
    model.heads = torch.nn.ModuleDict({"group": torch.nn.Linear(2, 2)})
    method, optimiser = build(name), torch.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(200):
        z = inputs * model.gains
        optimiser.zero_grad()
        sum(method.losses(model, Batch(z, model.classifier(z), labels, groups), 0).values()).backward()
        optimiser.step()
    of_class, of_group = model.gains.abs().tolist()
    assert of_class > 1 and (of_group < 0.3 if shrinks else of_group > 0.8)


@pytest.mark.parametrize("name", ["adjusted", "fairdisco-adjusted"])
def test_the_adjusted_loss_adds_each_groups_prior_or_else_its_datasets(name):
    method = build(name)
    train = TrainingRows(*torch.tensor([[0, 0, 0, 1, 1], [-1] * 5, [0, 0, 0, 1, 1], [-1] * 5]))
    method.setup(None, train)
    logits = torch.zeros(4, 2)
    batch = Batch(logits, logits, *torch.tensor([[1, 1, 1, 1], [0, 1, -1, -1], [0, 0, 0, 1]]))
    # Counts plus one: the groups have 4:3 and 2:3, and the datasets 4:1 and 1:3.
    by_hand = -np.log([3 / 7, 3 / 5, 1 / 5, 3 / 4]).mean()
    assert method.diagnosis_loss(batch).item() == pytest.approx(by_hand)
    assert method.sampling == "uniform"


def test_adjusted_logits_carry_no_groups_prior():
    """The input tells only the group, so plain cross-entropy would learn priors of 0.9 and 0.1."""
    cells = torch.tensor([[899, 99], [99, 899]])
    labels, groups = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 1]]).repeat_interleave(cells.flatten(), dim=1)
    method, table = (
        method_class("adjusted")(cells, 1, 1, {}),
        torch.tensor([[2.0, 0], [0, 2]], requires_grad=True),
    )
    for _ in range(200):
        (gradient,) = torch.autograd.grad(
            method.diagnosis_loss(Batch(None, table[groups], labels, groups)), table
        )
        table.data -= 5 * gradient
    np.testing.assert_allclose(table.softmax(dim=1).detach(), 0.5, atol=0.01)


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_a_row_with_no_group_counts_for_the_diagnosis_and_for_nothing_by_group(name):
    torch.manual_seed(0)
    model = FairDisCo("test_resnet", 2, group_names=["1", "2"], heads=build(name).heads).eval()
    z = torch.randn(10, model.head_hidden_size, requires_grad=True)
    labels, groups = torch.cat([LABELS, torch.tensor([0, 1])]), torch.cat([GROUPS, torch.tensor([-1, -1])])
    whole, typed = (
        build(name).losses(model, Batch(z[:n], model.get_classifier()(z[:n]), labels[:n], groups[:n]), 0.5)
        for n in (10, 8)
    )
    assert torch.autograd.grad(whole["diagnosis"], z)[0][8:].abs().sum(dim=1).all()
    for term in whole.keys() & {"confusion", "skin_type"}:
        torch.testing.assert_close(whole[term], typed[term])


def test_rows_with_no_group_keep_their_share_and_are_no_cell():
    weights = balance_cells(torch.tensor([0, 0, 0, 1, 0, 0, 1]), torch.tensor([0, 0, 0, 1, -1, -1, -1]))
    assert weights.tolist() == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2, 3 / 4, 3 / 4, 3 / 2])


def test_the_finer_loss_skips_rows_without_a_finer_diagnosis():
    finer, z, conditions = FinerDiagnosis(3, 4), torch.randn(3, 3), torch.tensor([2, -1, 0])
    expected = cross_entropy(finer.head(z[[0, 2]]), conditions[[0, 2]])
    torch.testing.assert_close(finer(Batch(z, z, None, None, None, conditions)), expected)
