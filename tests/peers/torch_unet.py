"""ringfuse's U-Net in PyTorch, with the same names for its weights. Fields are [batch, channels, spatial...]."""

import math
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, conv, channels, width):
        super().__init__()
        groups = math.gcd(width // 2, 8) if width % 2 == 0 else 1
        self.conv1 = conv(channels, width, 3, padding=1, bias=False)
        self.norm1 = nn.GroupNorm(groups, width)
        self.conv2 = conv(width, width, 3, padding=1, bias=False)
        self.norm2 = nn.GroupNorm(groups, width)

    def forward(self, x):
        x = functional.silu(self.norm1(self.conv1(x)))
        return functional.silu(self.norm2(self.conv2(x)))


class Unet(nn.Module):
    def __init__(self, axes=2, inputs=3, outputs=3, depth=3, width=16):
        super().__init__()
        conv, transposed, pool = (getattr(nn, f"{name}{axes}d") for name in ("Conv", "ConvTranspose", "MaxPool"))
        widths = [width << level for level in range(depth)]
        self.stem = conv(inputs, width, 3, padding=1)
        self.pool = pool(2, ceil_mode=True)
        self.down = nn.ModuleList([Block(conv, width, width), *(Block(conv, each, 2 * each) for each in widths)])
        self.upsample = nn.ModuleList(transposed(2 * each, each, 2, stride=2) for each in reversed(widths))
        self.up = nn.ModuleList(Block(conv, 2 * each, each) for each in reversed(widths))
        self.head = conv(width, outputs, 1)

    def forward(self, fields):
        features = self.stem(fields)
        x, skips = self.down[0](features), []
        for block in self.down[1:]:
            skips.append(x)
            x = block(self.pool(x))
        for upsample, block in zip(self.upsample, self.up):
            skip = skips.pop()
            cropped = upsample(x)[(..., *map(slice, skip.shape[2:]))]
            x = block(torch.cat([skip, cropped], 1))
        return self.head(x + features)


def train_on(path):
    """Takes three steps in fp64 on the x and y of an .npz file. The weights before and after go beside it."""
    x, y = (torch.from_numpy(np.load(path)[name]) for name in "xy")
    torch.manual_seed(0)
    model = Unet(x.dim() - 2, x.shape[1], y.shape[1], depth=2, width=4)
    np.savez(path.replace(".npz", "-before.npz"), **model.state_dict())
    optimizer, losses = torch.optim.SGD(model.double().parameters(), 0.1, momentum=0.9), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = (model(x) - y)[~y.isnan()].square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    np.savez(path.replace(".npz", "-after.npz"), losses=losses, **model.state_dict())


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        train_on(argument)
