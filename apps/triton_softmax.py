"""A Triton kernel with a matrix product and two reductions."""

import triton
import triton.language as tl


def kernel(a: tl.tensor, b: tl.tensor, result: tl.tensor) -> None:
    rows, inner, columns = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 64), tl.arange(0, 32)
    scores = tl.dot(tl.load(a + rows[:, None] * 64 + inner[None]), tl.load(b + inner[:, None] * 32 + columns[None])) / 8
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    tl.store(result + rows[:, None] * 32 + columns[None], weights / tl.sum(weights, 1)[:, None])


softmax_of_product = triton.jit(kernel)
