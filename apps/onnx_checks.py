"""A small network on ONNX Runtime's CUDA provider, against its CPU provider."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
from verdicts import run_checks

NETWORK = """<ir_version: 9, opset_import: ["": 19]>
network (float[2,3,8,8] images, float[4,3,3,3] filters, float[36,5] weights, float[5] scale) => (float[2,5] classes) {
    convolved = Conv(images, filters)
    rectified = Relu(convolved)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(rectified)
    features = Flatten(pooled)
    scores = MatMul(features, weights)
    normalised = LayerNormalization(scores, scale)
    classes = Softmax(normalised)
}"""


def network() -> None:
    onnxruntime.preload_dlls()  # As its manual says for NVIDIA's libraries from PyPI.
    model, random = onnx.parser.parse_model(NETWORK).SerializeToString(), np.random.default_rng(1)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    gpu = onnxruntime.InferenceSession(model, options, providers=[("CUDAExecutionProvider", {"use_tf32": 0})])
    gpu.disable_fallback()
    assert gpu.get_providers()[0] == "CUDAExecutionProvider"
    cpu = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    inputs: dict[str, Any] = {each.name: random.normal(size=each.shape).astype(np.float32) for each in cpu.get_inputs()}
    np.testing.assert_allclose(gpu.run(None, inputs), cpu.run(None, inputs), rtol=1e-3, atol=1e-5)


if __name__ == "__main__":
    run_checks({"network": network}, sys.argv[1:])
