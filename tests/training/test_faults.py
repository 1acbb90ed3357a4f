"""The texts are those of CUDA 13's `cudaGetErrorString`, and of PyTorch's sources."""

import numpy as np
import pytest
import torch

from bench.devices.faults import is_machine_fault
from methods.errors import DivergedError, UserError

ADVICE = (
    "\nCUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be"
    " incorrect.\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
)


def cuda_error(text):
    return torch.AcceleratorError(f"CUDA error: {text}{ADVICE}")


def raised(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.value


@pytest.mark.parametrize(
    "action",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: torch.empty(1).expand(2**58).unbind(),
        lambda: np.empty(2**60, np.uint8),
    ],
    ids=["allocator", "bad_alloc", "numpy"],
)
def test_a_real_lack_of_memory_is_the_machines(action):
    assert is_machine_fault(raised(action))


@pytest.mark.parametrize(
    "error",
    [
        OSError(28, "No space left on device"),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
        cuda_error("out of memory"),
        cuda_error("CUDA-capable device(s) is/are busy or unavailable"),
        cuda_error("uncorrectable ECC error encountered"),
        cuda_error("unknown error"),
        cuda_error("initialization error"),
        cuda_error("no CUDA-capable device is detected"),
        cuda_error("no kernel image is available for execution on the device"),
        cuda_error("system has unsupported display driver / cuda driver combination"),
        cuda_error("CUDA driver version is insufficient for CUDA runtime version"),
        cuda_error("the hardware resources required to create MPS client have been exhausted"),
        RuntimeError("CUDA driver error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("No CUDA GPUs are available"),
        RuntimeError("Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 4096 bytes."),
        RuntimeError("could not create a primitive"),
    ],
    ids=lambda error: str(error)[:60].partition("\n")[0],
)
def test_trouble_with_memory_cards_and_drivers_is_the_machines(error):
    assert is_machine_fault(error)
    outer, middle = UserError("The plug-in failed."), ValueError("Its step failed.")
    outer.__cause__, middle.__cause__ = middle, error
    assert is_machine_fault(outer)


@pytest.mark.parametrize(
    "error",
    [
        cuda_error("device-side assert triggered"),
        cuda_error("an illegal memory access was encountered"),
        cuda_error("misaligned address"),
        cuda_error("invalid configuration argument"),
        cuda_error("operation not permitted when stream is capturing"),
        RuntimeError("CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasSgemm(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"),
        RuntimeError("could not create a primitive descriptor for the convolution forward propagation primitive."),
        RuntimeError("the replay buffer is out of memory slots"),
        ValueError("std::bad_alloc"),
        DivergedError("The loss is nan."),
        KeyboardInterrupt(),
        raised(lambda: torch.ones(2, 3) @ torch.ones(2, 3)),
    ],
    ids=lambda error: str(error)[:60].partition("\n")[0],
)
def test_a_methods_own_errors_are_not(error):
    assert not is_machine_fault(error)


def test_an_error_that_was_being_handled_counts_only_if_it_broke_a_capture():
    bug, capture = KeyError("rank"), cuda_error("operation failed due to a previous error during capture")
    assert not is_machine_fault(capture)
    bug.__context__ = capture.__context__ = torch.OutOfMemoryError("CUDA out of memory.")
    assert is_machine_fault(capture) and not is_machine_fault(bug)


def test_an_error_that_is_its_own_cause_is_judged():
    error = ValueError()
    error.__cause__ = error
    assert not is_machine_fault(error)


@pytest.mark.parametrize(("error", "expected"), [(OSError(28, "No space left on device"), True), (KeyError(), False)])
def test_an_error_while_compiling_is_judged_by_what_the_compiler_met(error, expected):
    def backend(graph, inputs):
        raise error

    wrapped = raised(lambda: torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1)))
    assert wrapped is not error and is_machine_fault(wrapped) == expected
