"""Times inference on PyTorch's CUDA device and on its CPU. They take turns, and each one's best time counts."""

from __future__ import annotations

import copy
import time
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel, ResNetConfig, ResNetForImageClassification

TURNS, RUNS_A_TURN = 3, 3
# Longer than an idle thread pool spins, so that one side does not take the cores from the next.
SETTLE_SECONDS = 0.3


def seconds(model: Any, batch: Any) -> float:
    start = time.perf_counter()
    model(batch)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def compare(name: str, model: Any, batch: Any) -> None:
    sides = [(model.eval(), batch), (copy.deepcopy(model).cuda(), batch.cuda())]
    best = [float("inf")] * 2
    for _ in range(TURNS):
        for index, side in enumerate(sides):
            best[index] = min(best[index], *(seconds(*side) for _ in range(RUNS_A_TURN)))
            time.sleep(SETTLE_SECONDS)
    print(
        f"{name}: {1000 * best[1]:.1f} ms, CPU back end {1000 * best[0]:.1f} ms: {best[0] / best[1]:.2f}x", flush=True
    )


if __name__ == "__main__":
    resnet = ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000)
    with torch.no_grad():
        compare("ResNet-18, 4 images", ResNetForImageClassification(resnet), torch.randn(4, 3, 224, 224))
        compare("GPT-2, 128 tokens", GPT2LMHeadModel(GPT2Config()), torch.randint(50000, (1, 128)))
