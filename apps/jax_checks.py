"""JAX's GPU back end against its CPU back end."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from verdicts import run_checks

X = np.random.default_rng(1).normal(size=(16, 32)).astype(np.float32)
jax.config.update("jax_default_matmul_precision", "highest")


def same(function: Callable[[Any], Any]) -> Callable[[], None]:
    def check() -> None:
        got, expected = (jax.jit(function)(jax.device_put(X, jax.devices(kind)[0])) for kind in ("gpu", "cpu"))
        for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected)):
            assert ours.device.platform == "gpu"
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)

    return check


def loss(weights: Any, x: Any) -> Any:
    return -jax.nn.log_softmax(jnp.tanh(x @ weights.T))[:, 0].mean()


def training(x: Any) -> Any:
    return jax.lax.fori_loop(0, 3, lambda _, weights: weights - 0.1 * jax.grad(loss)(weights, x), x[:8] / 8)


def convolution(x: Any) -> Any:
    return jax.lax.conv(x.reshape(2, 4, 8, 8), x.ravel()[:72].reshape(2, 4, 3, 3), (1, 1), "SAME")


def linear_algebra(x: Any) -> Any:
    square = x @ x.T
    return jnp.linalg.cholesky(square), jnp.linalg.solve(square, x), jnp.linalg.eigvalsh(square)


CHECKS = {
    "elementwise": same(lambda x: (jnp.sin(x) * 2 + x[0], x.sum(0), x.argmax(1), x.cumsum(1), jnp.sort(x))),
    "random": same(lambda x: x + jax.random.normal(jax.random.key(1), x.shape)),
    "training": same(training),
    "convolution": same(convolution),
    "transform": same(jnp.fft.rfft),
    "linear_algebra": same(linear_algebra),
}

if __name__ == "__main__":
    run_checks(CHECKS, sys.argv[1:])
