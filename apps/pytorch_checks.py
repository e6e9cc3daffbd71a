"""Runs each named check on PyTorch's CUDA device and on its CPU, from the same seed, and compares the results."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Check = Callable[[str], list[Any]]
CHECKS: dict[str, tuple[Check, float]] = {}


def check(tolerance: float) -> Callable[[Check], Check]:
    def register(function: Check) -> Check:
        CHECKS[function.__name__] = (function, tolerance)
        return function

    return register


def random(device: str, *shape: int) -> Any:
    return torch.randn(*shape).to(device)


def train(model: Any, inputs: Any, labels: Any, device: str, mixed: bool) -> list[Any]:
    model, inputs, labels = model.to(device), inputs.to(device), labels.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    losses = []
    for _ in range(4):
        with torch.autocast(device, dtype=torch.bfloat16, enabled=mixed):
            loss = functional.cross_entropy(model(inputs).float(), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return losses


@check(1e-4)
def elementwise(device: str) -> list[Any]:
    x, y = random(device, 257, 129), random(device, 129)
    return [x + y, (x * y).sin().exp(), x.t().contiguous(), x[x > 1], functional.gelu(x), x.half().float().abs()]


@check(1e-4)
def reductions(device: str) -> list[Any]:
    x = random(device, 300, 1000)
    return [x.sum(), x.mean(0), x.var(1), x.argmax(1), x.cumsum(1), x.softmax(1), functional.layer_norm(x, [1000])]


@check(0)
def sorting(device: str) -> list[Any]:
    x = random(device, 20000)
    return [x.sort().values, x.view(100, 200).sort(1).indices, x.topk(10).indices, (x * 10).long().unique()]


@check(1e-4)
def products(device: str) -> list[Any]:
    a, b = random(device, 4, 65, 130), random(device, 130, 33)
    return [a @ b, a @ a.mT, functional.linear(a, b.t(), b[0]), a[0] @ b[:, 0]]


@check(2e-2)
def attention(device: str) -> list[Any]:
    q, k, v = (random(device, 2, 4, 64, 64) for _ in range(3))
    attend = functional.scaled_dot_product_attention
    return [attend(q, k, v, is_causal=True), attend(q.half(), k.half(), v.half())]


@check(1e-3)
def fft(device: str) -> list[Any]:
    x = random(device, 6, 60, 35)
    return [torch.fft.rfft2(x), torch.fft.ifft(torch.fft.fft(x, dim=1), dim=1)]


@check(1e-3)
def linalg(device: str) -> list[Any]:
    x = random(device, 24, 24)
    square = x @ x.t() + 24 * torch.eye(24, device=device)
    la = torch.linalg
    return [la.solve(square, x), la.cholesky(square), la.svdvals(x), la.eigvalsh(square), la.qr(x).R.abs()]


@check(1e-4)
def sparse(device: str) -> list[Any]:
    x, y = random(device, 40, 50).relu(), random(device, 50, 8)
    return [x.to_sparse_csr() @ y, torch.sparse.mm(x.to_sparse(), y)]


@check(1e-5)
def graphs(device: str) -> list[Any]:
    x = random(device, 1000)
    if device == "cpu":
        return [(x + 1).sin() * 2]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x.sin() * 2
    x += 1
    graph.replay()
    return [y]


@check(1e-2)
def resnet18(device: str) -> list[Any]:
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000)
    with torch.no_grad():
        return [ResNetForImageClassification(config).eval().to(device)(random(device, 1, 3, 224, 224)).logits]


@check(1e-3)
def gpt2(device: str) -> list[Any]:
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2").eval().to(device)
    with torch.no_grad():
        return [model(torch.randint(50000, (1, 32)).to(device)).logits]


@check(1e-2)
def train_convolutions(device: str) -> list[Any]:
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 49, 10)]
    return train(nn.Sequential(*layers), torch.randn(16, 3, 16, 16), torch.randint(10, (16,)), device, False)


@check(3e-2)
def train_transformer(device: str) -> list[Any]:
    encoder = nn.TransformerEncoderLayer(64, 2, 128, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(50, 64), encoder, nn.Flatten(), nn.Linear(64 * 16, 10))
    return train(model, torch.randint(50, (8, 16)), torch.randint(10, (8,)), device, True)


def passes(name: str) -> bool:
    function, tolerance = CHECKS[name]
    start = time.monotonic()
    try:
        results = []
        for device in ["cpu", "cuda"]:
            torch.manual_seed(1)
            results.append([tensor.cpu() for tensor in function(device)])
        torch.testing.assert_close(results[1], results[0], rtol=tolerance, atol=tolerance)
    except (AssertionError, RuntimeError) as error:
        print(f"FAILED {name}: {str(error)[:600]}", flush=True)
        return False
    print(f"ok {name} ({time.monotonic() - start:.1f} s)", flush=True)
    return True


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no CUDA device")
    outcomes = [passes(name) for name in sys.argv[1:] or CHECKS]
    sys.exit(0 if all(outcomes) else 1)
