"""cuBLAS's level 1."""

from oracle import family

TYPES = {"S": "f4", "D": "f8", "C": "c8", "Z": "c16"}


@family(cases=64)
def axpy(c):
    letter, suffix = c.each("type", "SDCZ"), c.each("suffix", ["", "_64"])
    n, incx, incy = c.integer("n", 0, 9), c.pick("incx", [1, 2, -1]), c.pick("incy", [1, 3, -2])
    x = c.device(c.values("x", TYPES[letter], n * abs(incx)))
    y = c.device(c.values("y", TYPES[letter], n * abs(incy)))
    alpha = c.values("alpha", TYPES[letter], 1)
    c[f"cublas{letter}axpy_v2{suffix}"](c.shared("cublasCreate_v2"), n, alpha, x, incx, y, incy)
    c.close("y", y)
