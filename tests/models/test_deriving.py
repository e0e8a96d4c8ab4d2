import pytest
import torch

from fairdisco_hub import FairDisCo
from fairdisco_hub.training.building import derive
from tests.models.conftest import LABELS, tiny

IMAGES = torch.randn(2, 3, 48, 48, generator=torch.Generator().manual_seed(0))


def child_of(parent, **changes):
    same = parent.spec.model_dump(include={"label_names", "group_names", "method", "heads", "neck_width"})
    return derive(parent, **same | changes).eval()


@pytest.mark.parametrize("options", [{}, {"neck_width": 16}, {"heads": ["group_input"]}])
def test_the_same_layout_keeps_every_tensor_of_a_half_precision_checkpoint(tmp_path, options):
    tiny("test_vit", depth=1, **options).half().save_pretrained(tmp_path)
    parent = FairDisCo.from_pretrained(tmp_path)
    parent.spec.mean = (0.1, 0.2, 0.3)
    child = child_of(parent)
    torch.testing.assert_close(child.state_dict(), parent.state_dict(), rtol=0, atol=0)
    assert child.spec.model_dump(exclude={"lineage"}) == parent.spec.model_dump(exclude={"lineage"})


@pytest.mark.parametrize("heads", [["group"], ["group_input"]])
def test_classes_and_groups_are_matched_by_name(heads):
    parent = tiny()
    child = child_of(
        parent, label_names=["Malignant", "other", "benign"], group_names=["6", "x"], heads=heads
    )
    logits = child(IMAGES, torch.tensor([0, 1]))
    torch.testing.assert_close(logits[:, [0, 2]], parent(IMAGES)[:, [1, 0]])
    assert not torch.allclose(logits[:, 1], parent(IMAGES)[:, 2])
    if "group" in heads:
        assert torch.equal(child.heads.group.weight[0], parent.heads.group.weight[5])


def test_a_new_neck_keeps_the_backbone_alone_even_where_shapes_agree():
    parent = tiny()
    child = child_of(parent, neck_width=parent.head_hidden_size)
    assert torch.equal(child.forward_features(IMAGES), parent.forward_features(IMAGES))
    assert not torch.equal(child.get_classifier().weight, parent.get_classifier().weight)
    assert child.label_names == LABELS
