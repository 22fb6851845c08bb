"""A backbone is the convolutional network that turns each frame into a map of features.

The layers are named as in torchvision, so that torchvision's pretrained weights can be loaded into them.
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import nn
from torch.nn import functional

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Every backbone takes frames as they are stored, and normalises them as ImageNet's networks expect."""

    channels: int  # the number of channels in the feature map
    least_side: int  # the smallest height and width that the network takes, in pixels; smaller frames are padded

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_scale", 1 / (255 * torch.tensor(_IMAGENET_STD)), persistent=False)
        self.register_buffer("_shift", -torch.tensor(_IMAGENET_MEAN) / torch.tensor(_IMAGENET_STD), persistent=False)

    def pretrained_state(self) -> dict[str, torch.Tensor]:
        """Return the tensors that a file of pretrained weights must have."""
        return self.state_dict()

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        """Turn (N, 3, H, W) normalised images into (N, C, h, w) feature maps."""
        raise NotImplementedError

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Turn (N, H, W, 3) frames, with values from 0 to 255, into (N, C, h, w) feature maps."""
        images = torch.addcmul(self._shift, frames.float(), self._scale).permute(0, 3, 1, 2)
        missing_rows, missing_columns = (max(self.least_side - side, 0) for side in images.shape[2:])
        if missing_rows or missing_columns:
            images = functional.pad(images, (0, missing_columns, 0, missing_rows))
        return self.maps(images)


class AlexNet(Backbone):
    """AlexNet, without its last pooling layer, gives a map of 13×13 for a frame of 224×224.

    `dropouts` are the rates of 2-D dropout after each of its last three convolutions.
    """

    channels = 256
    least_side = 31
    _LAYERS_BEFORE_DROPOUT = (7, 9, 11)

    def __init__(self, dropouts: tuple[float, ...]) -> None:
        super().__init__()
        self._dropouts = dict(zip(self._LAYERS_BEFORE_DROPOUT, dropouts, strict=True))
        self.features = nn.Sequential(
            nn.Conv2d(3, 64, 11, stride=4, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(3, stride=2),
            nn.Conv2d(64, 192, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(3, stride=2),
            nn.Conv2d(192, 384, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(384, 256, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(256, 256, 3, padding=1),
            nn.ReLU(),
        )

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        maps = images
        for index, layer in enumerate(self.features):
            maps = layer(maps)
            if rate := self._dropouts.get(index):
                maps = functional.dropout2d(maps, rate, self.training)
        return maps


class _ResidualBlock(nn.Module):
    """ResNet's basic block adds two 3×3 convolutions to a shortcut."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential()
        if in_channels != out_channels:
            self.downsample.append(nn.Conv2d(in_channels, out_channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(out_channels))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        hidden = self.bn1(self.conv1(maps)).relu_()
        residual = self.bn2(self.conv2(hidden))
        return (residual + self.downsample(maps)).relu_()


def _residual_layer(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    first = _ResidualBlock(in_channels, out_channels, stride)
    return nn.Sequential(first, _ResidualBlock(out_channels, out_channels, stride=1))


def _first_half(resnet: "ResNet18 | HalfResNet18", images: torch.Tensor) -> torch.Tensor:
    """Pass `images` through ResNet-18's stem and its first two layers."""
    maps = resnet.bn1(resnet.conv1(images)).relu_()
    maps = functional.max_pool2d(maps, 3, stride=2, padding=1)
    return resnet.layer2(resnet.layer1(maps))


class ResNet18(Backbone):
    """ResNet-18 gives a map of 7×7 for a frame of 224×224, or of 14×14 if `is_fine`."""

    channels = 512
    least_side = 33

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = _residual_layer(64, 64, stride=1)
        self.layer2 = _residual_layer(64, 128, stride=2)
        self.layer3 = _residual_layer(128, 256, stride=2)
        self.layer4 = _residual_layer(256, 512, stride=1 if is_fine else 2)

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.layer4(self.layer3(_first_half(self, images)))


class HalfResNet18(Backbone):
    """The first half of ResNet-18, frozen and followed by one trainable layer, is cheap enough to train on a CPU."""

    channels = 64
    least_side = 33

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        whole = ResNet18(is_fine=is_fine).requires_grad_(False)
        self.conv1 = whole.conv1
        self.bn1 = whole.bn1
        self.layer1 = whole.layer1
        self.layer2 = whole.layer2
        self.head = nn.Sequential(
            nn.Conv2d(128, self.channels, 3, stride=1 if is_fine else 2, padding=1, bias=False),
            nn.BatchNorm2d(self.channels),
            nn.ReLU(inplace=True),
        )

    def pretrained_state(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("head.")}

    def train(self, mode: bool = True) -> Self:
        """Set the mode of the head alone, so that the pretrained batch norms keep their statistics."""
        super().train(False)
        self.head.train(mode)
        return self

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(_first_half(self, images))


class TinyBackbone(Backbone):
    """A backbone small enough to train from scratch on a CPU. Its total stride is 16 pixels, or 8 if `is_fine`."""

    channels = 64
    least_side = 17

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        self._add_layer(3, 24, kernel=4, stride=4)
        self._add_layer(24, 48, kernel=3, stride=2)
        if not is_fine:
            self._add_layer(48, 48, kernel=3, stride=2)
        self._add_layer(48, self.channels, kernel=3, stride=1)

    def _add_layer(self, in_channels: int, out_channels: int, kernel: int, stride: int) -> None:
        convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=(kernel - 1) // 2, bias=False)
        self.layers.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)])

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images)


def make_backbone(name: str, *, is_fine: bool, dropouts: tuple[float, ...] = (0, 0, 0)) -> Backbone:
    """Return the backbone `name` with random weights.

    `is_fine` doubles the resolution of the feature map, as spatial attention needs. AlexNet ignores it.
    """
    makers: dict[str, Callable[[], Backbone]] = {
        "alexnet": lambda: AlexNet(dropouts),
        "resnet18": lambda: ResNet18(is_fine=is_fine),
        "resnet18-half": lambda: HalfResNet18(is_fine=is_fine),
        "tiny": lambda: TinyBackbone(is_fine=is_fine),
    }
    return makers[name]().to(memory_format=torch.channels_last)
