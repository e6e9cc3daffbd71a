"""Prints, as JSON, how long PyTorch's first results take on a device after import, and the process's peak memory."""

from __future__ import annotations

import json
import resource
import sys
import time

import torch
from transformers import ResNetConfig, ResNetForImageClassification

if __name__ == "__main__":
    device = sys.argv[1]
    config = ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000)
    model = ResNetForImageClassification(config).eval()
    start = time.monotonic()
    (torch.ones(1000, device=device) + 1).cpu()
    first = time.monotonic()
    with torch.no_grad():
        model.to(device)(torch.randn(1, 3, 224, 224).to(device)).logits.cpu()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"operation": first - start, "resnet": time.monotonic() - start, "megabytes": megabytes}))
