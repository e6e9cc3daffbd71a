"""Under torchrun: trains with DistributedDataParallel over gloo, and compares with one CPU process on all the data."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import distributed, nn


def train(model: Any, inputs: Any, targets: Any) -> list[Any]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in model.parameters()]


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    rank, size = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(1)
    layers = nn.Sequential(nn.Linear(64, 256), nn.LayerNorm(256), nn.GELU(), nn.Linear(256, 4))
    x, y = torch.randn(512, 64), torch.randn(512, 4)
    shared = nn.parallel.DistributedDataParallel(copy.deepcopy(layers).cuda())
    got = train(shared, x[rank::size].cuda(), y[rank::size].cuda())
    torch.testing.assert_close(got, train(layers, x, y), rtol=1e-4, atol=1e-4)
    print(f"ok process {rank} of {size}", flush=True)
    distributed.destroy_process_group()
