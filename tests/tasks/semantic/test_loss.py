import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from bench.core.spec import VOID, Recipe
from bench.tasks.semantic.loss import segmentation_loss

POWERS = st.sampled_from([0, 0.35, 1])


def class_weights(labels, classes, power):
    counts = torch.bincount(labels[labels != VOID], minlength=classes)
    return (counts / counts.sum()).clamp(min=1e-9) ** -power


def textbook(scores, labels, gamma, power):
    valid = labels != VOID
    weights = class_weights(labels, scores.shape[1], power)[labels[valid]]
    entropy = F.cross_entropy(scores, labels, ignore_index=VOID, reduction="none")[valid]
    focal = ((1 - (-entropy).exp()) ** gamma * entropy * weights).sum() / weights.sum()
    shares, truth = scores.softmax(1).permute(0, 2, 3, 1)[valid], F.one_hot(labels[valid], scores.shape[1])
    dice = (2 * (shares * truth).sum(0) + 1) / (shares.sum(0) + truth.sum(0) + 1)
    return 0.5 * focal + 0.5 * (1 - dice.mean())


def assert_same_loss(seed, classes, recipe, reference):
    torch.manual_seed(seed)
    scores, labels = (3 * torch.randn(2, classes, 5, 4)).requires_grad_(), torch.randint(-1, classes, (2, 5, 4))
    ours, theirs = segmentation_loss(scores, labels.short(), recipe), reference(scores, labels)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, scores), torch.autograd.grad(theirs, scores))


@given(st.integers(0, 10**6), st.integers(2, 7), st.sampled_from([0, 1, 2]), POWERS)
def test_focal_dice_and_its_gradient_match_the_formula(seed, classes, gamma, power):
    recipe = Recipe(focal_gamma=gamma, class_weight_power=power)
    assert_same_loss(seed, classes, recipe, lambda s, y: textbook(s, y, gamma, power))


@given(st.integers(0, 10**6), st.integers(2, 7), POWERS)
def test_cross_entropy_matches_torch(seed, classes, power):
    def reference(scores, labels):
        return F.cross_entropy(scores, labels, class_weights(labels, classes, power), ignore_index=VOID)

    assert_same_loss(seed, classes, Recipe(loss="cross_entropy", class_weight_power=power), reference)


@pytest.mark.parametrize("loss", ["focal_dice", "cross_entropy"])
def test_an_all_void_batch_gives_zero(loss):
    scores = torch.randn(2, 3, 4, 4, requires_grad=True)
    value = segmentation_loss(scores, torch.full((2, 4, 4), VOID), Recipe(loss=loss))
    value.backward()
    assert value == 0 and not scores.grad.any()


def test_certainty_gives_a_finite_gradient():
    scores = torch.tensor([1e4, -1e4]).view(1, 2, 1, 1).repeat(1, 1, 1, 2).requires_grad_()
    segmentation_loss(scores, torch.tensor([[[0, 1]]]), Recipe(focal_gamma=0.5)).backward()
    assert scores.grad.isfinite().all()


def test_the_loss_of_a_large_image_is_that_of_the_small_one_that_it_repeats():
    torch.manual_seed(0)
    scores, labels = torch.tensor([0.3, -0.4]).view(1, 2, 1, 1), (torch.rand(1, 32, 64) < 0.05).long()
    small, large = (
        segmentation_loss(scores.repeat(1, 1, 32 * n, 64 * n), labels.repeat(1, n, n), Recipe()).item() for n in (8, 32)
    )
    assert large == pytest.approx(small, rel=1e-4)
