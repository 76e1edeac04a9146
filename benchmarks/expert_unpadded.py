"""The yardstick with segbench's FCN geometry and nothing else of segbench's, to show what the geometry alone gains."""

from collections.abc import Callable

from torch import nn

from bench.core.spec import ModelSpec
from bench.models.build import Sources, build
from benchmarks import plain_pytorch


def unpadded(architecture: str) -> Callable[[bool], nn.Module]:
    def make(weights: bool) -> nn.Module:
        spec = ModelSpec(architecture=architecture, pretrained=weights)
        return build(spec, plain_pytorch.CLASSES, (0, 0), Sources()).network

    return make


if __name__ == "__main__":
    plain_pytorch.MODELS |= {name: unpadded(name) for name in ("fcn8s", "bilinear_vgg")}
    plain_pytorch.main()
