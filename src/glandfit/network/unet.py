"""The U-Net: a ResNet-18 encoder that sees one slice, and a decoder that sees its neighbours."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from glandfit.network.views import CHANNELS


class UNet(nn.Module):
    """Maps (slices, CHANNELS, rows, columns) to a map of logits for each output, and to scores.

    Each slice has three scores: its level (-1 at the apex, 1 at the base), and the logits that it
    is turned the wrong way and that it is not T2. They come from the encoder, so that they don't
    depend on the order of the slices. Model files call them `signs`.
    """

    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.signs = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 3))
        self.bottom = _convolution(256, 128, 1)
        self.context = nn.Sequential(Mixer(128, 1), Mixer(128, 2))
        self.up = nn.ModuleList([Up(128, 128, 64), Up(64, 64, 48)])
        self.through = nn.ModuleList([Through(64, 1), Through(48, 1)])
        self.head = nn.Conv2d(48, 4 * outputs, 3, padding=1)
        nn.init.constant_(self.head.bias, -2.0)  # type: ignore[arg-type]

    def forward(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        return self.batch(slices, slabs=1, loose=0)

    def batch(self, slices: Tensor, slabs: int, loose: int) -> tuple[Tensor, Tensor]:
        """`slices` holds equal slabs end to end, then `loose` slices that only get signs."""
        features = self.encoder(slices)
        signs = self.signs(features[-1].mean((2, 3)))
        if loose:
            # Cutting with the channels last keeps the gradients in that layout, which is faster.
            features = [each.movedim(1, 3)[:-loose].movedim(3, 1) for each in features]
        *skips, x = features
        x = self.bottom(x)
        for mixer in self.context:
            x = mixer(x, slabs)
        for up, through in zip(self.up, self.through, strict=True):
            x = through(up(x, skips.pop()), slabs)
        half = functional.pixel_shuffle(self.head(x).float(), 2).contiguous()
        logits = functional.interpolate(half, scale_factor=2.0, mode="bilinear")
        return logits, signs.float()


class Encoder(nn.Module):
    """ResNet-18 up to the first block of its third stage, under timm's names."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(CHANNELS, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256))

    def forward(self, x: Tensor) -> list[Tensor]:
        # Unlike ResNet, it pools before it normalises, which is a quarter of the work.
        quarter = self.layer1(self.bn1(_pooled(self.conv1(x))).relu_())
        eighth = self.layer2(quarter)
        return [quarter, eighth, self.layer3(eighth)]

    def adopt(self, resnet: Mapping[str, Tensor]) -> None:
        """Take the weights of a ResNet-18 that was trained on colour photographs."""
        weights = {name: resnet[name] for name in self.state_dict()}
        grey = weights["conv1.weight"].sum(1, keepdim=True)
        weights["conv1.weight"] = grey.repeat(1, CHANNELS, 1, 1) / CHANNELS
        # The largest of nine neighbours lies about this far above their mean.
        weights["bn1.bias"] = weights["bn1.bias"] + 0.7 * weights["bn1.weight"]
        self.load_state_dict(weights)


class Residual(nn.Module):
    """ResNet's basic block, which halves the resolution where it widens."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return change.add_(self.downsample(x)).relu_()


class Through(nn.Module):
    """Adds what the slices `reach` below and above show at the same pixel."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, (3, 1), 1, (reach, 0), (reach, 1), bias=False)
        self.bn = nn.BatchNorm2d(width)

    def forward(self, x: Tensor, slabs: int) -> Tensor:
        # With channels last, a slab is an image of slices by pixels without any copying.
        _, width, rows, columns = x.shape
        stacked = x.permute(0, 2, 3, 1).reshape(slabs, -1, rows * columns, width)
        change = self.bn(self.conv(stacked.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        return (x + change.reshape(-1, rows, columns, width).permute(0, 3, 1, 2)).relu_()


class Mixer(nn.Module):
    """A residual step through the slices, and one within them."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.through = Through(width, reach)
        self.within = _convolution(width, width, 3)

    def forward(self, x: Tensor, slabs: int) -> Tensor:
        x = self.through(x, slabs)
        return x + self.within(x)


class Up(nn.Module):
    """Doubles the resolution and joins the encoder's features of that resolution."""

    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.fine = nn.Conv2d(skipped, outputs, 1, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.join = _convolution(outputs, outputs, 3)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        both = self.fine(skip).add_(functional.interpolate(self.coarse(x), scale_factor=2.0))
        return self.join(self.bn(both).relu_())


def _pooled(x: Tensor) -> Tensor:
    """The largest of each 3 x 3 pixels, at every second pixel."""
    if x.requires_grad or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return functional.max_pool2d(x, 3, 2, 1)
    # PyTorch's pooling always records where each maximum was, which takes most of its time.
    x = x.movedim(1, 3)
    for _ in range(2):
        larger = torch.maximum(x[:, ::2], x[:, 1::2])
        torch.maximum(larger[:, 1:], x[:, 1:-1:2], out=larger[:, 1:])
        x = larger.transpose(1, 2)
    return x.movedim(3, 1).contiguous(memory_format=torch.channels_last)


def _convolution(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
