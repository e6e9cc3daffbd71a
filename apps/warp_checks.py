"""Warp's CUDA device against its CPU device."""

# Warp reads the annotations when a kernel is defined, so they cannot be postponed.
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp
from verdicts import run_checks

POINTS = np.random.default_rng(1).uniform(size=(128, 3)).astype(np.float32)
Points: Any = wp.array(dtype=wp.vec3)
Numbers: Any = wp.array(dtype=float)


def add_energy(points: Points, energy: Numbers) -> None:
    wp.atomic_add(energy, 0, wp.sin(wp.length(points[wp.tid()])))


def sum_distances(grid: wp.uint64, points: Points, sums: Numbers) -> None:
    point = points[wp.tid()]
    for other in wp.hash_grid_query(grid, point, 0.25):
        distance = wp.length(points[other] - point)
        if distance < 0.25:
            sums[wp.tid()] += distance


ADD_ENERGY, SUM_DISTANCES = wp.kernel(add_energy), wp.kernel(sum_distances)


def gradient() -> list[Any]:
    points, energy = wp.array(POINTS, dtype=wp.vec3, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(ADD_ENERGY, len(POINTS), [points, energy])
    tape.backward(energy)
    return [energy.numpy(), points.grad.numpy()]


def neighbours() -> list[Any]:
    points, sums, grid = wp.array(POINTS, dtype=wp.vec3), wp.zeros(len(POINTS)), wp.HashGrid(8, 8, 8)
    grid.build(points, 0.25)
    wp.launch(SUM_DISTANCES, len(POINTS), [grid.id, points, sums])
    return [sums.numpy()]


def same(results: Callable[[], list[Any]]) -> Callable[[], None]:
    def on(device: str) -> list[Any]:
        with wp.ScopedDevice(device):
            return results()

    def check() -> None:
        for got, expected in zip(on("cuda:0"), on("cpu")):
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)

    return check


if __name__ == "__main__":
    run_checks({"gradient": same(gradient), "neighbours": same(neighbours)}, sys.argv[1:])
