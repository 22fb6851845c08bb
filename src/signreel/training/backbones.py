"""The convolutional networks that turn each frame into a feature map. Their layers have torchvision's names."""

from collections.abc import Callable
from typing import Self

import torch
from torch import nn
from torch.nn import functional

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    channels: int
    least_side: int  # of a frame

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_scale", 1 / (255 * torch.tensor(_IMAGENET_STD)), persistent=False)
        self.register_buffer("_shift", -torch.tensor(_IMAGENET_MEAN) / torch.tensor(_IMAGENET_STD), persistent=False)

    def pretrained_state(self) -> dict[str, torch.Tensor]:
        """The tensors that a file of weights must have."""
        return self.state_dict()

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(N, H, W, 3) from 0 to 255, to (N, C, h, w)."""
        images = torch.addcmul(self._shift, frames.float(), self._scale).permute(0, 3, 1, 2)
        below, right = (max(self.least_side - side, 0) for side in images.shape[2:])
        return self.maps(functional.pad(images, (0, right, 0, below)) if below or right else images)


class AlexNet(Backbone):
    """Without its last pool: 13×13 at 224. `dropouts` are the rates of 2-D dropout after its last three layers."""

    channels, least_side = 256, 31

    def __init__(self, dropouts: tuple[float, ...]) -> None:
        super().__init__()
        self._dropouts = dict(zip((7, 9, 11), dropouts, strict=True))
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU()),
        )

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(self.features):
            images = layer(images)
            if rate := self._dropouts.get(index):
                images = functional.dropout2d(images, rate, self.training)
        return images


class _Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)] if before != after else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())) + self.downsample(maps)).relu_()


class ResNet18(Backbone):
    """7×7 at 224, or 14×14 if `is_fine`."""

    channels, least_side = 512, 33

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(before, after, stride), _Block(after, after, 1))
            for before, after, stride in ((64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 1 if is_fine else 2))
        )

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        maps = functional.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(maps))))


class HalfResNet18(Backbone):
    """ResNet-18's first two stages, which stay as they are, and one layer that learns. A CPU can afford that."""

    channels, least_side = 64, 33

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        whole = ResNet18(is_fine=is_fine).requires_grad_(False)
        self.conv1, self.bn1, self.layer1, self.layer2 = whole.conv1, whole.bn1, whole.layer1, whole.layer2
        self.head = nn.Sequential(
            nn.Conv2d(128, 64, 3, 1 if is_fine else 2, 1, bias=False), nn.BatchNorm2d(64), nn.ReLU(True)
        )

    def pretrained_state(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("head.")}

    def train(self, mode: bool = True) -> Self:
        super().train(False).head.train(mode)
        return self

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer2(self.layer1(functional.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1))))


class Tiny(Backbone):
    """For a CPU, and trained from nothing. Its map has a cell for every 8 pixels if `is_fine`, else for every 16."""

    channels, least_side = 64, 17

    def __init__(self, *, is_fine: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        layers = [(3, 24, 4, 4), (24, 48, 3, 2), *([] if is_fine else [(48, 48, 3, 2)]), (48, 64, 3, 1)]
        for before, after, kernel, stride in layers:
            convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(after), nn.ReLU(True)])

    def maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images)


def make_backbone(name: str, *, is_fine: bool, dropouts: tuple[float, ...] = (0, 0, 0)) -> Backbone:
    """Attention needs a fine map to point with."""
    kinds: dict[str, Callable[..., Backbone]] = {"resnet18": ResNet18, "resnet18-half": HalfResNet18, "tiny": Tiny}
    backbone = AlexNet(dropouts) if name == "alexnet" else kinds[name](is_fine=is_fine)
    return backbone.to(memory_format=torch.channels_last)
