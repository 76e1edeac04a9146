"""The steps from the VGG16 classifier to FCN-8s, on one trunk.

The input is not padded by 100 pixels as in the FCN paper. Instead fc6 is padded by 3, so that the cell (i, j) of
every score map covers exactly the input's (i, j)-th square, and the skips line up without cropping.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bench.core.errors import InputError

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels and convolutions before each pooling
FEATURES = 4096
# Channels and scale of pool4 and pool3. The paper's 0.01 and 0.0001 suit 0-255 inputs and SGD; with normalised
# inputs and AdamW, whose steps do not grow to make up for a small scale, they would leave the skips silent.
SKIPS = ((512, 0.5), (256, 0.25))
PIXELS_PER_WINDOW_BATCH = 1 << 20


class Trunk(nn.Module):
    """VGG16 up to fc7. Layers are numbered as in the ImageNet weights."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 3
        for channels, convolutions in STAGES:
            for _ in range(convolutions):
                layers += [nn.Conv2d(before, channels, 3, padding=1), nn.ReLU(inplace=True)]
                before = channels
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)
        self.fc6 = nn.Conv2d(before, FEATURES, 7, padding=3)
        self.fc7 = nn.Conv2d(FEATURES, FEATURES, 1)
        self.dropout = nn.Dropout(0.5)

    def pooled(self, x: Tensor) -> list[Tensor]:
        """pool1 to pool5."""
        maps = []
        for position, layer in enumerate(self.features):
            # ReLU and max pooling commute, and after the pooling there is a quarter as much to do.
            if isinstance(layer, nn.MaxPool2d):
                x = F.relu(layer(x))
                maps.append(x)
            elif not isinstance(self.features[position + 1], nn.MaxPool2d):
                x = layer(x)
        return maps

    def after_fc6(self, x: Tensor) -> Tensor:
        return self.dropout(F.relu(self.fc7(self.dropout(F.relu(x)))))


def make_trunk(weights: Path | None, initialise: bool) -> Trunk:
    # On the meta device, since drawing 134 million numbers only to replace them takes seconds.
    with torch.device("meta"):
        trunk = Trunk().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    trunk.to_empty(device="cpu")
    if weights:
        renamed = {
            name.replace("pre_logits.fc1", "fc6").replace("pre_logits.fc2", "fc7"): tensor
            for name, tensor in load_file(weights).items()
            if not name.startswith("head.")
        }
        trunk.load_state_dict(renamed)
    elif initialise:
        for layer in trunk.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)
    return trunk


def bilinear_upsampler(channels: int, factor: int) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(channels, channels, 2 * factor, factor, padding=factor // 2, bias=False)
    distance = torch.linspace(0.5 - factor, factor - 0.5, 2 * factor).abs()
    ramp = 1 - distance / factor
    with torch.no_grad():
        layer.weight.zero_()[range(channels), range(channels)] = ramp[:, None] * ramp
    return layer


class CoarseVgg(nn.Module):
    """Scores at stride 32, enlarged by a fixed rule."""

    size_multiple = 32

    def __init__(self, trunk: Trunk, classes: int, mode: str) -> None:
        super().__init__()
        self.trunk, self.mode = trunk, mode
        self.score = nn.Conv2d(FEATURES, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        coarse = self.score(self.trunk.after_fc6(self.trunk.fc6(self.trunk.pooled(x)[-1])))
        return F.interpolate(coarse.float(), scale_factor=32.0, mode=self.mode)


class Fcn(nn.Module):
    """FCN-32s, FCN-16s or FCN-8s, for 0, 1 or 2 skips."""

    size_multiple = 32

    def __init__(self, trunk: Trunk, classes: int, skips: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.score = nn.Conv2d(FEATURES, classes, 1)
        self.skip_scores = nn.ModuleList(nn.Conv2d(channels, classes, 1) for channels, _ in SKIPS[:skips])
        for parameter in self.skip_scores.parameters():
            nn.init.zeros_(parameter)
        self.doublers = nn.ModuleList(bilinear_upsampler(classes, 2) for _ in range(skips))
        self.upsample = bilinear_upsampler(classes, 32 >> skips)

    def forward(self, x: Tensor) -> Tensor:
        *earlier, pool5 = self.trunk.pooled(x)
        scores = self.score(self.trunk.after_fc6(self.trunk.fc6(pool5)))
        for double, skip_score, (_, scale) in zip(self.doublers, self.skip_scores, SKIPS):
            scores = double(scores) + skip_score(scale * earlier.pop())
        return self.upsample(scores)


class WindowVgg(nn.Module):
    """Classifies the window round every `stride`-th pixel on its own, sharing no work between windows."""

    def __init__(self, trunk: Trunk, classes: int, window: int = 64, stride: int = 16) -> None:
        super().__init__()
        if window not in range(32, 225, 32) or not 1 <= stride <= window:
            raise InputError("window_vgg needs a window of 32, 64, ... or 224 pixels, and a stride no larger than it.")
        self.trunk, self.window, self.size_multiple = trunk, window, stride
        self.score = nn.Conv2d(FEATURES, classes, 1)

    def _pool5(self, windows: Tensor) -> Tensor:
        return self.trunk.pooled(windows)[-1]

    def forward(self, x: Tensor) -> Tensor:
        window, stride = self.window, self.size_multiple
        rows, columns = x.shape[2] // stride, x.shape[3] // stride
        before, after = (window - stride) // 2, (window - stride + 1) // 2
        x = F.pad(x, (before, after, before, after))
        inside = torch.arange(window, device=x.device)
        ys, xs = (torch.arange(count, device=x.device)[:, None] * stride + inside for count in (rows, columns))
        windows = x[:, :, ys][..., xs].permute(0, 2, 4, 3, 5, 1).reshape(-1, window, window, x.shape[1])
        windows = windows.permute(0, 3, 1, 2)
        if torch.compiler.is_exporting() or len(windows) * window**2 <= PIXELS_PER_WINDOW_BATCH:
            pool5 = self._pool5(windows)
        else:  # recomputing in the backward pass keeps memory from growing with the windows' overlap
            parts = windows.split(PIXELS_PER_WINDOW_BATCH // window**2)
            pool5 = torch.cat(
                [checkpoint(self._pool5, part, use_reentrant=False, preserve_rng_state=False) for part in parts]
            )
        missing = 7 - window // 32
        centred = F.pad(pool5, ((missing + 1) // 2, missing // 2) * 2)
        # Each window meets fc6 once. Cast before viewing: autograd would copy the gradient of a view once more.
        matrix = self.trunk.fc6.weight.to(centred.dtype).permute(0, 2, 3, 1).flatten(1)
        fc6 = F.linear(centred.permute(0, 2, 3, 1).flatten(1), matrix, self.trunk.fc6.bias)
        features = self.trunk.after_fc6(fc6[:, :, None, None])
        scores = self.score(features).reshape(x.shape[0], rows, columns, -1).permute(0, 3, 1, 2)
        return F.interpolate(scores.float(), scale_factor=float(stride))
