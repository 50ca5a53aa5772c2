"""A U-net small enough to train in a CPU minute, and the loop that trains it."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

N_CLASSES = 21
VOID = 21
BATCH = 8
LEARNING_RATE = 4e-3

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of logits, pictures and labels


def _block(n_in: int, n_out: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(n_out), nn.ReLU(inplace=True))


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")


class UNet(nn.Module):
    """Map pictures with colours from 0 to 1 to a logit for each pixel and class."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _block(3, 16, 2),
                nn.Sequential(_block(16, 32, 2), _block(32, 32)),
                nn.Sequential(_block(32, 48, 2), _block(48, 48)),
                nn.Sequential(_block(48, 64, 2), _block(64, 64)),
            ]
        )
        self.up = nn.ModuleList([_block(64 + 48, 48), _block(48 + 32, 32)])
        self.head = nn.Conv2d(32, N_CLASSES, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        maps, skips = 4 * (pictures - 0.5), []
        for block in self.down:
            maps = block(maps)
            skips.append(maps)
        for block, skip in zip(self.up, skips[-2::-1], strict=False):
            maps = block(torch.cat([_resized(maps, skip), skip], dim=1))
        return _resized(self.head(maps), pictures)


def cross_entropy(logits: Tensor, pictures: Tensor, labels: Tensor) -> Tensor:
    """Return the loss of the network alone."""
    # As rows, channels-last logits need no copy.
    rows = logits.movedim(1, -1).flatten(0, -2)
    return functional.cross_entropy(rows, labels.flatten(), ignore_index=VOID)


def batches(pictures: Tensor, labels: Tensor, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield shuffled batches for ever, half of them mirrored."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        order = torch.randperm(len(pictures), generator=generator)
        for rows in order[: max(len(order) // BATCH, 1) * BATCH].split(BATCH):
            x, y = pictures[rows], labels[rows]
            if torch.rand((), generator=generator) < 0.5:
                x, y = x.flip(-1), y.flip(-1)
            yield x.contiguous(memory_format=torch.channels_last), y


def train(
    network: nn.Module,
    loss: Loss,
    stream: Iterator[tuple[Tensor, Tensor]],
    n_steps: int,
    field: Sequence[nn.Parameter] = (),
    rates: tuple[float, float] = (LEARNING_RATE, LEARNING_RATE),
) -> None:
    """Train the network, and the parameters of a `field` behind it, for one cycle of Adam."""
    groups = [{"params": network.parameters()}, {"params": field, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, list(rates), total_steps=n_steps)
    network.train()
    for _ in range(n_steps):
        x, y = next(stream)
        optimizer.zero_grad()
        loss(network(x), x, y).backward()
        optimizer.step()
        schedule.step()
    network.eval()
