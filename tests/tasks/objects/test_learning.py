import numpy as np
import pytest
import torch
import torchvision
from scenes import ENCODING, SHAPE, discs, random_pair, whole
from support import card_for

from bench.core import revisions
from bench.core.errors import InputError
from bench.core.spec import VOID, ObjectSizes, Recipe
from bench.data.masks.patches import patches_by_value
from bench.models.build import Sources
from bench.models.catalogue import BUILT_IN
from bench.models.for_task import build_for
from bench.tasks.objects.bottom_up import _edges, _to_centres
from bench.tasks.objects.grouping import Maps, group
from bench.tasks.objects.learner import ObjectLearner
from bench.tasks.objects.planes import from_planes, to_planes
from bench.tasks.objects.sighting import Sighting
from bench.train import device
from bench.train.checkpoint import save_model
from bench.train.feed import Batch
from bench.train.stored_model import load_model

SIZES = ObjectSizes(small_side=8, usual_side=10, large_side=16, usual_count=5)


def card(name, task="instance", **more):
    plain = card_for(BUILT_IN[name].spec, size=SHAPE, task=task, objects=SIZES, **more)
    return plain.model_copy(update={"encoding": ENCODING})


def described(scene):
    return sorted((found.label, whole(found, scene.shape).tobytes()) for found in scene.objects)


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_objects_stay_whole_in_the_cache(seed):
    truth, _ = random_pair(np.random.default_rng(seed), most=20, void=True)
    assert described(from_planes(to_planes(truth, layers=8))) == described(truth)


def test_masks_and_boxes_move_with_the_image():
    """Each object is also drawn in a band of its own, so the image says where its mask and box must be."""
    rng, truths = np.random.default_rng(0), []
    while len(truths) < 12:
        truth, _ = random_pair(rng)
        truths += [truth] * (len(truth.objects) == 3)
    by_size = [sorted(truth.objects, key=lambda found: -found.patch.area) for truth in truths]
    images = 255.0 * torch.tensor(np.array([list(map(whole, objects)) for objects in by_size]))
    batch = Batch(images, torch.tensor(np.stack([to_planes(truth, layers=3) for truth in truths])))
    learner = ObjectLearner(card("mask_rcnn"), Recipe(flip="both", scale=(0.8, 1.1)), device.select("cpu"))
    moved = learner.augment(batch, torch.tensor(learner.draw_augmentation(12, rng)))
    assert not torch.equal(moved.labels, batch.labels)
    for image, planes, objects in zip(moved.images, moved.labels, by_size):
        target, inside = learner.method.target(planes), planes[..., 0] != VOID
        masks = target["masks"].bool()
        assert target["labels"].tolist() == [found.label - 1 for found in objects]
        assert masks[(image > 200) & inside].all() and not masks[image < 55].any()
        assert torch.equal(target["boxes"], torchvision.ops.masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]))


@pytest.mark.parametrize("seed", range(4))
def test_perfect_maps_give_back_objects_that_touch(seed):
    ids = discs(seed, count=30)[1].astype(np.int64)
    numbers = torch.tensor(ids)[None, None]
    maps = Maps(np.float32(ids > 0)[None], _edges(numbers)[0, 0].numpy(), _to_centres(numbers)[0][0].numpy(), ids >= 0)
    scene = Sighting(group(maps, [2]), None).drawn(ids.shape, ids.shape, ENCODING)
    assert described(scene) == sorted((2, (ids == number).tobytes()) for number, _ in patches_by_value(ids))


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("mask_rcnn", "panoptic"),
        ("lean_convnext", "instance"),
        ("dinov2_frozen", "panoptic"),
        ("unet_small", "instance"),
    ],
)
def test_contract(name, task, tmp_path):
    """Odd sizes, images that are empty or all void, backward, save and load."""
    chosen, rng = device.select(), np.random.default_rng(3)
    torch.manual_seed(0)
    model, learner = (
        chosen.place(build_for(card(name, task), Sources())),
        ObjectLearner(card(name, task), Recipe(), chosen),
    )
    crowded = torch.tensor(to_planes(random_pair(rng, most=12, void=True)[0], layers=2))
    void = torch.full_like(crowded, VOID)
    empty = void.index_fill(2, torch.tensor(0), 0)
    images = 255 * torch.rand(2, 3, *SHAPE, device=chosen.where)
    for labels, learns in (((crowded, empty), True), ((empty, empty), True), ((void, void), False)):
        model.zero_grad()
        loss = learner.loss(model.train(), Batch(images, torch.stack(labels).to(chosen.where)))
        loss.backward()
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        assert loss.isfinite() and all(gradient.isfinite().all() for gradient in gradients)
        assert any(gradient.any() for gradient in gradients) or not learns
    batch = Batch(images, torch.stack((crowded, empty)).to(chosen.where))
    model.threshold.fill_(-1)
    validation = learner.validate(model.eval(), [batch])
    save_model(tmp_path / "model.safetensors", card(name, task), model.state_dict())
    loaded = chosen.place(load_model(tmp_path / "model.safetensors")[0])
    assert loaded.threshold == model.threshold > 0
    assert learner.validate(loaded.eval(), [batch]) == validation


@pytest.mark.parametrize(
    ("name", "pinned"),
    [("mask_rcnn", {(1, 1): (3_691_871, 7.16075)}), ("lean_convnext", {(1, 1): (3_442_465, 10.76429)})],
)
def test_the_seeded_first_loss(name, pinned):
    """Parameters and loss, by revision. tests/test_pins.py says what to do when they move."""
    torch.manual_seed(0)
    model, learner = build_for(card(name), Sources()), ObjectLearner(card(name), Recipe(), device.select("cpu"))
    planes = torch.tensor(to_planes(random_pair(np.random.default_rng(3), most=12, void=True)[0], layers=2))
    loss = learner.method.loss(model, Batch(255 * torch.rand(1, 3, *SHAPE), planes[None]), Recipe())
    expected = pinned[revisions.TRAINING, revisions.ARCHITECTURES[card(name).model.architecture]]
    assert (sum(weight.numel() for weight in model.parameters()), loss.item()) == pytest.approx(expected, rel=1e-3)


def test_the_standard_mask_rcnn_computes_what_torchvisions_does_from_its_weights(tmp_path):
    with pytest.raises(InputError, match="has no maskrcnn_resnet50_fpn_coco"):
        build_for(card("mask_rcnn_resnet50"), Sources(tmp_path))
    torch.manual_seed(0)
    theirs = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()
    norms = [layer for layer in theirs.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.eps = 1e-30  # torchvision's is 0 for these weights
        norm.running_var.uniform_(1, 3)
    torch.save(theirs.state_dict(), file := tmp_path / "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth")
    ours = build_for(card("mask_rcnn_resnet50"), Sources(tmp_path)).network.train()
    file.unlink()

    def outputs(network, maps):
        heads, cells = network.roi_heads, maps["0"][..., :14, :14]
        proposed = network.rpn.head(list(maps.values()))
        return proposed, heads.box_head(cells[..., :7, :7]), heads.mask_predictor[0](heads.mask_head(cells))

    with torch.no_grad():
        x = torch.randn(1, 3, 64, 64)
        torch.testing.assert_close(
            outputs(ours, ours._maps(x)), outputs(theirs, theirs.backbone(x)), rtol=1e-3, atol=1e-3
        )
