"""The CPU's quicker convolutions and optimizer step, against PyTorch's own."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from trainings import CPU

from bench.core.spec import Recipe
from bench.train import kernels
from bench.train.device import Device
from bench.train.optimizer import ParameterGroup, make_optimizer

maps = st.tuples(st.integers(1, 3), st.just(4), st.integers(1, 9), st.integers(1, 9))


def outputs_and_gradients(layer, x, device=CPU):
    x = x.clone().requires_grad_()
    with device.autocast():
        y = layer(x).relu_()  # in place, as many networks do
    torch.manual_seed(0)
    y.backward(torch.randn(y.shape).to(y))
    return [y, x.grad, *(parameter.grad for parameter in layer.parameters())]


def assert_same_once_placed(layer, shape, kind):
    x = torch.randn(shape, dtype=torch.float64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "FEWEST_WEIGHTS", 0)
        patch.setattr(kernels, "FEWEST_WEIGHTS_PER_INPUT_VALUE", 0)
        placed = CPU.place(copy.deepcopy(layer.double()))
        assert type(placed) is kind
        torch.testing.assert_close(outputs_and_gradients(placed, x), outputs_and_gradients(layer, x))


@given(maps, st.sampled_from([1, 3, 7]), st.booleans())
def test_matrix_products_give_the_convolution_and_its_gradients(shape, side, bias):
    assert_same_once_placed(nn.Conv2d(4, 5, side, padding=side // 2, bias=bias), shape, kernels.MatrixConv)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 4, 3),
        nn.Conv2d(4, 4, 2, padding=1),
        nn.Conv2d(4, 4, (3, 1), padding=1),
        *(nn.Conv2d(4, 4, 3, padding=1, **{name: 2}) for name in ("stride", "dilation", "groups")),
        nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
        type("Subclass", (nn.Conv2d,), {})(4, 4, 3, padding=1),
    ],
    ids=repr,
)
def test_other_layers_are_left_alone(layer):
    assert_same_once_placed(layer, (2, 4, 5, 6), type(layer))


def test_bfloat16_differs_only_by_rounding():
    layer = nn.Conv2d(256, 256, 3, padding=1)
    layer.bias.data += 5  # away from ReLU's kink, where rounding would switch gradients on and off
    x, half = torch.randn(2, 256, 3, 4), Device(CPU.where, torch.bfloat16)
    placed = outputs_and_gradients(half.place(copy.deepcopy(layer)), x, half)
    assert placed[0].dtype == torch.bfloat16
    for actual, expected in zip(placed, outputs_and_gradients(layer, x), strict=True):
        assert (actual - expected).norm() < 0.01 * expected.norm()


def test_the_optimizer_steps_as_pytorchs_does():
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 6, (3, 2)), nn.Conv2d(6, 4, 1), nn.ConvTranspose2d(4, 2, 2, 2)).double()
    plain.register_parameter("unused", nn.Parameter(torch.ones(2)))
    plain[1].bias.requires_grad = False
    placed, x = CPU.place(copy.deepcopy(plain)), torch.randn(2, 3, 5, 5).double()
    groups = [ParameterGroup(list(placed.parameters())[:3]), ParameterGroup(list(placed.parameters())[3:], 3)]
    ours = make_optimizer(groups, Recipe(lr=0.01, weight_decay=0.5), on_gpu=False)
    same_groups = [{"params": list(plain.parameters())[:3]}, {"params": list(plain.parameters())[3:], "lr": 0.03}]
    for model, optimizer in ((placed, ours), (plain, torch.optim.AdamW(same_groups, 0.01, weight_decay=0.5))):
        for _ in range(4):
            model(x).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            optimizer.param_groups[0]["lr"] /= 2
    torch.testing.assert_close(placed.state_dict(), plain.state_dict())
