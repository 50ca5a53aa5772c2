"""Time a U-net's training step with and without DenseCRF, and watch its memory. Linux only.

--quick takes a few steps.
"""

import re
from pathlib import Path
from time import process_time

import numpy as np
import torch
from _common import argument_parser, hardware, print_table
from _segmentation_networks import Split, new_field, read_msrc21
from _unet import N_CLASSES, VOID, Loss, UNet, batches, cross_entropy
from torch import Tensor

from ffccrf.torch import DenseCRF


def losses() -> dict[str, Loss]:
    field = new_field()
    return {
        "Cross-entropy, no field": cross_entropy,
        "loss, default settings": DenseCRF(N_CLASSES, ignore_index=VOID).loss,
        "loss, the benchmark's settings": field.loss,
        "loss, learning the tables": new_field(learn_compatibility=True).loss,
        "loss, learning the bandwidths": new_field(learn_bandwidths=True).loss,
        "Cross-entropy through forward": lambda z, x, y: cross_entropy(field(z, x), x, y),
    }


class Learner:
    def __init__(self) -> None:
        self.network = UNet()
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)

    def step(self, loss: Loss, pictures: Tensor, labels: Tensor) -> float:
        """Take a training step, and return its CPU time."""
        start = process_time()
        self.optimizer.zero_grad()
        loss(self.network(pictures), pictures, labels).backward()
        self.optimizer.step()
        return process_time() - start


def print_times(training: Split, n_batches: int) -> None:
    """Give every loss the same batches, in turn, and take medians."""
    learner, stream, named = Learner(), batches(*training, seed=0), losses()
    rounds = [next(stream) for _ in range(n_batches)]
    times = np.array([[learner.step(loss, *batch) for loss in named.values()] for batch in rounds])
    columns = zip(named, np.median(times, 0), np.median(times / times[:, :1], 0), strict=True)
    rows = [{"Step": name, "ms": 1e3 * time, "Ratio": ratio} for name, time, ratio in columns]
    print_table(rows, title="A step on eight pictures", floatfmt=("", ".0f", ".2f"))


def print_memory(training: Split, n_steps: int) -> None:
    learner, stream, loss = Learner(), batches(*training, seed=0), new_field().loss
    resident = []
    for _ in range(n_steps):
        learner.step(loss, *(part[:2] for part in next(stream)))
        status = Path("/proc/self/status").read_text()
        resident.append(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024)
    rows = [
        {"Up to step": (part + 1) * n_steps // 5, "Median resident MiB": np.median(readings)}
        for part, readings in enumerate(np.array_split(resident, 5))
    ]
    print_table(rows, title="Memory with DenseCRF.loss, two pictures a step", floatfmt=".0f")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["time", "memory"])
    args = parser.parse_args()
    training = read_msrc21(args.data, args.quick)[0]
    if args.only != "time":
        print_memory(training, 5 if args.quick else 1000)
    if args.only != "memory":
        print_times(training, 1 if args.quick else 15)
    print(hardware())


if __name__ == "__main__":
    main()
