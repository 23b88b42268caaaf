"""Choosing the device and the precision that it is fast at."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch

from acclimate.runtime.errors import InputError, first_line

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """The named device, or for "auto" this process's CUDA card, else MPS, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available ({first_line(error)}). Try --device cpu.") from error
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def fast_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware here. Emulated, it is slower than float32."""
    if os.environ.get("ACCLIMATE_BF16") == "0":
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_bf16(device))


def repeatable_convolutions(device: torch.device) -> AbstractContextManager[None]:
    """By default cuDNN may add up gradients in another order each time."""
    return _set_on_cuda(device, torch.backends.cudnn, "deterministic", True)


def exact_convolutions(device: torch.device) -> AbstractContextManager[None]:
    """By default cuDNN rounds float32 to ten bits, which shows in the third digit of a probability."""
    return _set_on_cuda(device, torch.backends.cudnn.conv, "fp32_precision", "ieee")  # type: ignore[attr-defined]


@contextmanager
def _set_on_cuda(device: torch.device, settings: object, name: str, value: object) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    earlier = getattr(settings, name)
    setattr(settings, name, value)
    try:
        yield
    finally:
        setattr(settings, name, earlier)


def resident_bytes(device: torch.device) -> int:
    """How much one domain's rows may take up and still be kept on the device."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 600 * 2**20


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block only: a library must not reseed its caller."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


@cache
def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the kernel, and faulting them in again can take half of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 256 * 2**20)
