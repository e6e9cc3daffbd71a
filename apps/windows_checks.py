"""CuPy against NumPy, and XGBoost against its own CPU back end. Their wheels for Windows are built with CUDA 13.

Run it there, or under Wine, with `rewarp run -- python windows_checks.py`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
import xgboost
from numpy.testing import assert_allclose
from verdicts import run_checks

X = np.random.default_rng(1).normal(size=(100, 256)).astype(np.float32)
FUNCTIONS: dict[str, Callable[[Any, Any], list[Any]]] = {
    "elementwise": lambda xp, x: [xp.sin(x) * 2 + x[0], xp.where(x > 0, x, 0).T.copy(), x[x > 1]],
    "sorting": lambda xp, x: [xp.sort(x.ravel())],
    "reductions": lambda xp, x: [x.sum(), x.max(0), x.std(1), x.argmin(1), x.cumsum(1)],
    "linear_algebra": lambda xp, x: [x @ x.T, xp.linalg.solve(x @ x.T, x), xp.linalg.svd(x, compute_uv=False)],
    "transforms": lambda xp, x: [xp.fft.rfft(x)],
}


def like_numpy(function: Callable[[Any, Any], list[Any]]) -> Callable[[], None]:
    def check() -> None:
        for got, expected in zip(function(cupy, cupy.asarray(X)), function(np, X)):
            assert_allclose(got.get(), expected, rtol=1e-3, atol=1e-3)

    return check


def boosting() -> None:
    features = np.random.default_rng(2).integers(0, 16, size=(2000, 6)).astype(np.float32)
    labels = features[:, 0] * features[:, 1] - 3 * features[:, 2]
    predictions = {}
    for device in ("cuda", "cpu"):
        booster = xgboost.train({"device": device, "max_depth": 4}, xgboost.DMatrix(features, labels), 10)
        assert f'"device":"{device}' in booster.save_config()  # It falls back on the CPU by itself.
        predictions[device] = booster.predict(xgboost.DMatrix(features))
    print(f"largest difference {np.abs(predictions['cuda'] - predictions['cpu']).max():.2g}")
    assert_allclose(predictions["cuda"], predictions["cpu"], rtol=1e-4, atol=1e-3)


if __name__ == "__main__":
    run_checks(
        {name: like_numpy(function) for name, function in FUNCTIONS.items()} | {"boosting": boosting}, sys.argv[1:]
    )
