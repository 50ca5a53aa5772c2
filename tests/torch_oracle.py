"""The layers' mathematics with dense matrices, in plain PyTorch, and inputs to try them on."""

import pytest

torch = pytest.importorskip("torch")


def randn(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def rand(*shape, seed=0, dtype=torch.float64):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def gaussians(points):
    return (-0.5 * (points[:, None] - points).square().sum(-1)).exp()


def dense_edges(layer, picture, kept=slice(None)):
    """Return both kernels' normalised matrices among the kept pixels of one (C, ...) picture."""
    axes = [torch.arange(size, dtype=torch.float64) for size in picture.shape[1:]]
    places = (torch.cartesian_prod(*axes) * torch.tensor(layer.spacing))[kept]
    near, far, alike = layer.bandwidths
    colors = picture.flatten(1).T[kept]
    matrices = [gaussians(places / near), gaussians(torch.cat([places / far, colors / alike], 1))]
    return [k / (k.sum(0)[:, None] * k.sum(0)).sqrt() for k in matrices]


def passes_gradcheck(layer, method, *inputs):
    """Check a method's gradient in each floating input and in every parameter."""

    class Caller(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, *arguments):
            return getattr(self.layer, method)(*arguments)

    caller = Caller()
    named = dict(caller.named_parameters())

    def call(*tensors):
        values = dict(zip(named, tensors[len(inputs) :], strict=True))
        return torch.func.functional_call(caller, values, tensors[: len(inputs)])

    leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in (*inputs, *named.values())]
    return torch.autograd.gradcheck(call, leaves, atol=1e-7, rtol=1e-4)


def two_regions(n_pictures, side=16, seed=0, noise=1.0):
    """Return noisy logits of three classes, pictures in 0–1, and labels that fill two regions."""
    rows, columns = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    labels = torch.stack([((rows > columns + i % 5 - 2) + i) % 3 for i in range(n_pictures)])
    one_hot = torch.eye(3)[labels].movedim(-1, 1)
    image = 0.6 * one_hot + 0.1 * rand(*one_hot.shape, seed=seed, dtype=torch.float32)
    logits = one_hot + noise * randn(*one_hot.shape, seed=seed, dtype=torch.float32)
    return logits.contiguous(), image.contiguous(), labels
