"""Choosing a device. The child process that tries the cards is real, but imports a scripted `torch`."""

import subprocess

import pytest
import torch

from bench.devices import cards, hardware
from bench.devices.hardware import native_precision, precision_warning, resolve_device, usable_cards
from methods.errors import UserError
from tests.tiny import needs_gpu, plan
from tests.training.pretend import pretend_cards

SCRIPTED_TORCH = """
import os, time
from types import SimpleNamespace

class OutOfMemoryError(RuntimeError): pass

def get_device_properties(number):
    capability, error = CARDS[number]
    if capability is None:
        raise RuntimeError(error)
    return SimpleNamespace(name=f"Model {capability}", major=capability // 10, minor=capability % 10)

def ones(size, device):
    print("a library's chatter", end="")
    match CARDS[int(device.removeprefix("cuda:"))][1]:
        case None: return SimpleNamespace(item=lambda: 1.0)
        case "dies": os._exit(139)
        case "hangs": time.sleep(600)
        case "full": raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")
        case error: raise RuntimeError(f"CUDA error: {error}\\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")

cuda = SimpleNamespace(get_device_properties=get_device_properties)
"""
NO_KERNEL = "no kernel image is available for execution on the device"
BUSY = "CUDA-capable device(s) is/are busy or unavailable"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver."


@pytest.fixture(autouse=True)
def untried():
    cards._tried.cache_clear()
    yield
    cards._tried.cache_clear()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Takes each card's compute capability, and what goes wrong on it."""

    def install(*scripted, build="cu130"):
        (tmp_path / "torch.py").write_text(f"CARDS, __version__ = {scripted}, '2.13.0+{build}'\n{SCRIPTED_TORCH}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(scripted))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(scripted))

    return install


@pytest.mark.parametrize(
    ("card", "build", "remedy"),
    [
        ((70, NO_KERNEL), "cu130", "torch==2.13.0+cu126 --index-url https://download.pytorch.org/whl/cu126"),
        ((120, NO_KERNEL), "cu126", "torch==2.13.0+cu130 --index-url https://download.pytorch.org/whl/cu130"),
        ((None, OLD_DRIVER), "cu130", "12040). Update the NVIDIA driver, or install PyTorch's cu126 build"),
        ((None, OLD_DRIVER), "cu126", "Update the NVIDIA driver, or find"),
        ((37, NO_KERNEL), "cu130", "so old a card"),
        ((80, "uncorrectable ECC error encountered"), "cu130", "ECC error encountered. Check it with nvidia-smi"),
    ],
)
def test_auto_avoids_a_card_that_cannot_run_and_naming_it_is_refused(machine, caplog, card, build, remedy):
    machine(card, build=build)
    assert resolve_device("auto") == "cpu"
    assert remedy in caplog.text and "use the CPU" in caplog.text
    for name in ("cuda", "cuda:0"):
        with pytest.raises(UserError) as refusal:
            resolve_device(name)
        assert remedy in str(refusal.value)


def test_busy_and_full_cards_are_usable_and_a_broken_one_hides_no_other(machine, caplog):
    machine((61, NO_KERNEL), (80, BUSY), (80, "dies"), (90, "full"), (80, "out of memory"), (86, None))
    assert usable_cards() == [1, 3, 4, 5]
    assert (resolve_device("cuda:5"), caplog.text) == ("cuda:5", "")
    assert (resolve_device("auto"), native_precision("cuda")) == ("cuda", "bf16")
    assert all(words in caplog.text for words in ("cuda:0 (Model 61)", "cu126", "cuda:2", "status 139", "other cards"))
    with pytest.raises(UserError, match="sees 6 GPUs"):
        resolve_device("cuda:6")


def test_a_card_that_hangs_is_given_up(machine, monkeypatch):
    machine((80, "hangs"))
    monkeypatch.setattr(cards, "PATIENCE_SECONDS", 0.2)
    with pytest.raises(UserError, match="no answer"):
        resolve_device("cuda")


def test_cards_are_tried_once_and_only_if_one_may_be_used(machine, monkeypatch, caplog):
    children, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: children.append(args) or run(*args, **options))
    machine()
    assert (resolve_device("auto"), usable_cards(), children, caplog.text) == ("cpu", [], [], "")
    machine((80, None), (75, None))
    assert (resolve_device("cpu"), children) == ("cpu", [])
    assert (resolve_device("auto"), usable_cards(), native_precision("cuda:1")) == ("cuda", [0, 1], "fp32")
    assert len(children) == 1


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a PyTorch without CUDA")
def test_the_real_torch_is_asked_too(monkeypatch):
    with pytest.raises(UserError, match="built without CUDA"):
        resolve_device("cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(UserError, match="not compiled with CUDA"):
        resolve_device("cuda")


@needs_gpu
def test_a_real_gpu_is_usable():
    assert usable_cards() and resolve_device("auto") == "cuda"


def test_the_precision_is_that_of_the_card_in_use(monkeypatch):
    pretend_cards(monkeypatch, 75, 80)
    assert [native_precision(device) for device in ("cuda:0", "cuda:1", "cuda")] == ["fp32", "bf16", "fp32"]
    assert "cuda:0" in precision_warning("cuda:0", "bf16") and precision_warning("cuda", "bf16")
    assert precision_warning("cuda:1", "bf16") is precision_warning("cuda:0", "fp32") is None


@pytest.mark.parametrize("native", [False, True])
def test_bf16_on_a_cpu_that_lacks_it_is_warned_of(native, monkeypatch):
    monkeypatch.setattr(hardware, "CPU_HAS_BF16", native)
    warned = [name for name in ("auto", *hardware.DTYPES) if "precision=fp32" in (precision_warning("cpu", name) or "")]
    assert warned == ([] if native else ["bf16"])


def test_planning_gives_that_warning_once(monkeypatch, caplog):
    monkeypatch.setattr(hardware, "CPU_HAS_BF16", False)
    plan("randomnas,spos", {"train.precision": "bf16"})
    assert caplog.text.count("no native bf16") == 1


@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:01", "cuda:١", "gpu"])
def test_a_name_that_torch_would_refuse_is_refused_at_once(name, monkeypatch):
    pretend_cards(monkeypatch, 80, 80)
    with pytest.raises(UserError, match="not a device"):
        resolve_device(name)
