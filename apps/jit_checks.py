"""CuPy, Numba and nvmath-python, which compile kernels while they run, against NumPy."""

from __future__ import annotations

import sys
from typing import Any

import cupy
import numpy as np
import nvmath
from numba import cuda, float32
from numpy.testing import assert_allclose
from verdicts import run_checks

X = np.random.default_rng(1).normal(size=(100, 256)).astype(np.float32)


def same(function: Any, tolerance: float) -> None:
    for got, expected in zip(function(cupy, cupy.asarray(X)), function(np, X)):
        assert_allclose(got.get(), expected, rtol=tolerance, atol=tolerance)


def elementwise() -> None:
    same(lambda xp, x: [xp.sin(x) * 2 + x[0], xp.where(x > 0, x, 0).T.copy(), x[x > 1], xp.sort(x.ravel())], 1e-5)


def reductions() -> None:
    same(lambda xp, x: [x.sum(), x.max(0), x.std(1), x.argmin(1), x.cumsum(1)], 1e-3)


def linear_algebra() -> None:
    def results(xp: Any, x: Any) -> list[Any]:
        square = x @ x.T
        return [square, xp.linalg.solve(square, x), xp.linalg.svd(x, compute_uv=False), xp.linalg.cholesky(square)]

    same(results, 1e-3)


def raw_kernel() -> None:
    source = """extern "C" __global__ void flip(float* x) {
      x += blockIdx.x * 256 + threadIdx.x;
      *x = __shfl_xor_sync(~0u, *x, 1);
    }"""
    x = cupy.asarray(X)
    cupy.RawKernel(source, "flip")((100,), (256,), (x,))
    assert_allclose(x.get(), X[:, np.arange(256) ^ 1])


def sum_rows(x: Any, sums: Any) -> None:
    tile, thread = cuda.shared.array(256, float32), cuda.threadIdx.x
    tile[thread] = x[cuda.blockIdx.x, thread]
    cuda.syncthreads()
    if thread < 128:
        cuda.atomic.add(sums, cuda.blockIdx.x, tile[thread] + tile[255 - thread])


def numba_kernel() -> None:
    sums = cuda.to_device(np.zeros(100, np.float32))
    cuda.jit(sum_rows)[100, 256](cuda.to_device(X), sums)
    assert_allclose(sums.copy_to_host(), X.sum(1), atol=1e-3)


def nvmath_products() -> None:
    a, b, bias = X[:16, :32].copy(), X[:32, :8].copy(), X[:16, :1].copy()
    advanced, on_device = nvmath.linalg.advanced, (cupy.asarray(a), cupy.asarray(b))
    assert_allclose(advanced.matmul(*on_device).get(), a @ b, atol=1e-3)
    assert_allclose(nvmath.linalg.matmul(*on_device).get(), a @ b, atol=1e-3)
    epilog = {"epilog": advanced.MatmulEpilog.RELU_BIAS, "epilog_inputs": {"bias": cupy.asarray(bias)}}
    assert_allclose(advanced.matmul(*on_device, **epilog).get(), np.maximum(a @ b + bias, 0), atol=1e-3)


def nvmath_transforms() -> None:
    real = X[:12, :16].copy()
    assert_allclose(nvmath.fft.fft(cupy.asarray(real * (1 + 2j))).get(), np.fft.fftn(real * (1 + 2j)), atol=1e-3)
    spectrum = nvmath.fft.rfft(cupy.asarray(real), axes=[1])
    assert_allclose(spectrum.get(), np.fft.rfft(real), atol=1e-3)
    assert_allclose(nvmath.fft.irfft(spectrum, axes=[1]).get(), real * 16, atol=1e-3)


if __name__ == "__main__":
    checks = [elementwise, reductions, linear_algebra, raw_kernel, numba_kernel, nvmath_products, nvmath_transforms]
    run_checks({check.__name__: check for check in checks}, sys.argv[1:])
