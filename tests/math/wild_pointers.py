"""A library that is given memory which is not there fails as a kernel does. pytest runs this file under Rewarp."""

import ctypes as c
import struct

import cuda_driver as cu
import pytest
from cuda_driver import Wide, call, cuda, make

ILLEGAL_ADDRESS = 700
ORDER = 512
WILD = Wide(0x123400000000)
ONE, ZERO = c.byref(c.c_float(1)), c.byref(c.c_float(0))
blas, dnn, fft, solver = map(c.CDLL, ["libcublas.so.13", "libcudnn.so.9", "libcufft.so.12", "libcusolver.so.12"])


@pytest.fixture(autouse=True)
def context():
    cu.start()
    yield
    call("cuDevicePrimaryCtxReset_v2", 0)


def matrix(rows=ORDER):
    return cu.upload(struct.pack("f", 1) * rows * ORDER)


def create(function, *arguments, kind=Wide):
    handle = kind()
    assert function(c.byref(handle), *arguments) == 0
    return handle


def multiply(a, result=None):
    operands = ONE, a, ORDER, matrix(), ORDER, ZERO, result or matrix(), ORDER
    return blas.cublasSgemm_v2(create(blas.cublasCreate_v2), 0, 0, ORDER, ORDER, ORDER, *operands)


def multiply_batch(a):
    good, wanted = (cu.upload(struct.pack("QQ", matrix().value, second.value)) for second in (matrix(), a))
    operands = ONE, good, ORDER, good, ORDER, ZERO, wanted, ORDER
    return blas.cublasSgemmBatched(create(blas.cublasCreate_v2), 0, 0, ORDER, ORDER, ORDER, *operands, 2)


def substitute(b):
    return blas.cublasStrsm_v2(create(blas.cublasCreate_v2), 0, 0, 0, 1, ORDER, ORDER, ONE, matrix(), ORDER, b, ORDER)


def factorise(a):
    handle = create(solver.cusolverDnCreate)
    return solver.cusolverDnSgetrf(handle, ORDER, ORDER, a, ORDER, matrix(), matrix(), matrix())


def transform(signal):
    return fft.cufftExecC2C(create(fft.cufftPlan1d, ORDER // 2, 0x29, ORDER, kind=c.c_int), signal, matrix(), -1)


def convolve(x):
    image, kernel = create(dnn.cudnnCreateTensorDescriptor), create(dnn.cudnnCreateFilterDescriptor)
    shape = create(dnn.cudnnCreateConvolutionDescriptor)
    assert dnn.cudnnSetTensor4dDescriptor(image, 0, 0, 1, 1, ORDER, ORDER) == 0
    assert dnn.cudnnSetFilter4dDescriptor(kernel, 0, 0, 1, 1, 1, 1) == 0
    assert dnn.cudnnSetConvolution2dDescriptor(shape, 0, 0, 1, 1, 1, 1, 1, 0) == 0
    operands = ONE, image, x, kernel, matrix(), shape, 0, None, Wide(0), ZERO, image, matrix()
    return dnn.cudnnConvolutionForward(create(dnn.cudnnCreate), *operands)


ROUTINES = [multiply, multiply_batch, substitute, factorise, transform, convolve]


@pytest.mark.parametrize("routine", ROUTINES)
def test_memory_that_is_there_passes(routine):
    assert routine(matrix()) == 0
    assert cuda.cuCtxSynchronize() == 0


@pytest.mark.parametrize("operand", [lambda: WILD, lambda: matrix(ORDER // 2)], ids=["wild", "short"])
@pytest.mark.parametrize("routine", ROUTINES)
def test_memory_that_is_not_there_is_an_illegal_address(routine, operand):
    assert routine(operand()) == 0
    assert cuda.cuCtxSynchronize() == ILLEGAL_ADDRESS
    assert cuda.cuMemAlloc_v2(c.byref(Wide()), Wide(4)) == ILLEGAL_ADDRESS


def test_the_hosts_own_memory_passes():
    result = (c.c_float * (ORDER * ORDER))()
    assert multiply(matrix(), result) == 0
    assert cuda.cuCtxSynchronize() == 0
    assert (result[0], result[-1]) == (ORDER, ORDER)


def test_a_failure_ends_with_its_context():
    assert multiply(WILD) == 0
    assert cuda.cuCtxSynchronize() == ILLEGAL_ADDRESS
    call("cuDevicePrimaryCtxReset_v2", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
    assert multiply(matrix()) == 0
    assert cuda.cuCtxSynchronize() == 0
