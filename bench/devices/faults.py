"""Tells the machine's errors from a method's: after the first kind, the same run may well succeed."""

import re

import torch

# Most of these are plain RuntimeErrors, so only their text tells them apart.
_CUDA = r"(?:CUDA|HIP)(?: driver)? error: "
_CPU_MEMORY = (
    r"DefaultCPUAllocator: (?:can't allocate|not enough) memory",
    r"std::bad_alloc|^bad allocation$",
    # oneDNN drops the reason. It refuses wrong arguments earlier, as "could not create a primitive descriptor".
    r"could not (?:create|execute) a (?:primitive|memory|memory object)$",
)
_CARD_IN_USE = (
    _CUDA + r"(?:out of memory|exclusive-thread device already in use)",
    r"CUDA-capable devices? ?(?:\(s\) is/)?are busy or unavailable",
    r"MPS server is not ready|hardware resources required to .* have been exhausted",
)
_LIBRARY_START = (
    r"CU(?:BLAS|DNN|SOLVER|SPARSE)_STATUS_\w*(?:ALLOC_FAILED|ALLOCATION_FAILED|NOT_INITIALIZED)",
    r"CUDNN_STATUS_SUBLIBRARY_(?:LOADING_FAILED|VERSION_MISMATCH)",
    r"when calling `(?:cublas|cublasLt|cusolverDn|cusparse)Create\(",
    r"(?:GET|FIND) was unable to find an engine",
)
_CARD_BROKEN = (
    r"uncorrectable (?:ECC|NVLink) error",
    _CUDA + r"(?:unknown error|invalid device ordinal|the launch timed out|no CUDA-capable device)",
    r"No CUDA GPUs are available",
)
_DRIVER = (
    r"Found no NVIDIA driver|CUDA driver initialization failed|CUDA unknown error",
    r"Unexpected error from cudaGetDeviceCount",
    _CUDA + r"(?:initialization error|driver shutting down|system not yet initialized|OS call failed)",
    r"unsupported display driver|CUDA driver is a stub library|MPS client",
)
_WRONG_BUILD = (
    r"no kernel image is available|PTX was compiled with an unsupported toolchain",
    r"NVIDIA driver on your system is too old|driver version is insufficient|forward compatibility was attempted",
)
_NO_COMPILER = (r"Cannot find a working triton|too old to be supported by the triton|Failed to find C compiler",)
_FAILED_CAPTURE = "operation failed due to a previous error during capture"


def is_machine_fault(error: BaseException) -> bool:
    """Whether memory, a disk, a card or its driver caused the error, or one that it was raised from.

    A device-side assert or an illegal access is the code's fault, although the card reports it.
    """
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        if isinstance(link, OSError | MemoryError | torch.OutOfMemoryError):
            return True
        if _says(link, _CPU_MEMORY, _CARD_IN_USE, _LIBRARY_START, _CARD_BROKEN, _DRIVER, _WRONG_BUILD, _NO_COMPILER):
            return True
        seen.append(link)
        link = _origin(link)
    return False


def is_card_in_use(error: BaseException) -> bool:
    """Whether other processes hold the card or its memory."""
    return isinstance(error, torch.OutOfMemoryError) or _says(error, _CARD_IN_USE)


def is_wrong_build(error: BaseException) -> bool:
    """Whether PyTorch was built for other cards, or for a newer driver."""
    return _says(error, _WRONG_BUILD)


def _says(error: BaseException, *kinds: tuple[str, ...]) -> bool:
    patterns = (pattern for kind in kinds for pattern in kind)
    return isinstance(error, RuntimeError) and any(re.search(each, str(error), re.MULTILINE) for each in patterns)


def _origin(error: BaseException) -> BaseException | None:
    if _says(error, (_FAILED_CAPTURE,)):
        return error.__context__
    # torch.compile keeps what it caught in an attribute.
    return error.__cause__ or getattr(error, "inner_exception", None)
