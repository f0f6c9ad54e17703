"""CUDA kernels that compiled regions call. `optimize` builds them into a region's folder, and `run` only loads them."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..calls import digest

HALVES = (torch.bfloat16, torch.float16)
# The driver's numbers for a function's dynamic shared memory and its share of all, and for a launch that overlaps the
# one before it.
_DYNAMIC_BYTES, _CARVEOUT, _OVERLAP = 8, 9, 6
# Two kernels share a multiprocessor only if they split its memory between shared memory and cache in the same way.
_SHARED_PERCENT = 40

_files: dict[str, Path] = {}


class _Attribute(ctypes.Structure):
    _fields_ = (("id", c_int * 2), ("value", c_int * 16))


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", c_uint),
    )


def run_on(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip and torch.cuda.get_device_capability(device) >= (9, 0)


def build(folder: Path, file: str, like: Tensor, constants: dict[str, int], functions: str = "") -> str:
    """Compiles a file for the type and the device of `like`, with the functions that it declares. Returns its name."""
    constants = {"IS_BF16": like.dtype is torch.bfloat16, "IS_F32": like.dtype is torch.float32, **constants}
    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability(like.device))
    source = source_of(["halves.cu", f"{file}.cu"], constants) + functions
    return build_source(folder, file, source, [f"--gpu-architecture={architecture}"])


def source_of(files: Sequence[str], constants: Mapping[str, int | str]) -> str:
    lines = [f"#define {name} {value if isinstance(value, str) else int(value)}\n" for name, value in constants.items()]
    return "".join([*lines, *(Path(__file__).with_name(file).read_text("utf-8") for file in files)])


def build_source(folder: Path, function: str, source: str, options: Sequence[str]) -> str:
    name = f"{function}-{digest((source, options))}"
    path = _files[name] = folder / f"{name}.cubin"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_bytes(_compile(source, options))
        draft.replace(path)
    return name


def _compile(source: str, options: Sequence[str]) -> bytes:
    """With the NVRTC that PyTorch itself needs."""
    nvrtc, program, size = ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda.split('.')[0]}"), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"kernel.cu", 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (c_char_p * len(options))(*map(str.encode, options)))
    what = "ProgramLog" if failed else "CUBIN"
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size))
    result = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, result)
    nvrtc.nvrtcDestroyProgram(byref(program))
    if failed:
        raise RuntimeError(f"NVRTC failed: {result.value.decode()}")
    return result.raw


def find_in(folder: Path) -> None:
    _files.update({path.stem: path for path in folder.glob("*.cubin")})


def launch(
    name: str, blocks: int, threads: int, arguments: Sequence[Any], overlaps: bool = False, shared_bytes: int = 0
) -> None:
    """On the current stream. A kernel that `overlaps` starts early, and itself waits for the one before it."""
    device = torch._C._cuda_getDevice()
    attribute = _Attribute((_OVERLAP,), (1,))
    stream = torch._C._cuda_getCurrentRawStream(device)
    config = _Launch((blocks, 1, 1), (threads, 1, 1), shared_bytes, stream, ctypes.pointer(attribute), overlaps)
    addresses = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    _call("cuLaunchKernelEx", byref(config), _function(name, device, shared_bytes), addresses, None)


@functools.cache
def _function(name: str, device: int, shared_bytes: int) -> c_void_p:
    module, function = c_void_p(), c_void_p()
    _call("cuModuleLoadData", byref(module), _files[name].read_bytes())
    _call("cuModuleGetFunction", byref(function), module, name.partition("-")[0].encode())
    _call(
        "cuFuncSetAttribute",
        function,
        *((_DYNAMIC_BYTES, shared_bytes) if shared_bytes else (_CARVEOUT, _SHARED_PERCENT)),
    )
    return function


@functools.lru_cache(maxsize=4096)
def tensor_map(address: int, lines: int, length: int, pitch: int, box_lines: int) -> bytes:
    """Describes a 16-bit matrix to Hopper's copy engine, which moves swizzled boxes of 64 elements a line."""
    room = ctypes.create_string_buffer(128 + 64)
    start = -ctypes.addressof(room) % 64
    sizes, steps = (c_uint64 * 3)(length, lines, 1), (c_uint64 * 2)(2 * pitch, 2 * pitch)
    box, ones = (c_uint * 3)(64, box_lines, 1), (c_uint * 3)(1, 1, 1)
    # 16-bit integers in three dimensions, not interleaved, swizzled by 128 bytes, fetched by 256, and zero outside.
    _call("cuTensorMapEncodeTiled", byref(room, start), 1, 3, c_void_p(address), sizes, steps, box, ones, 0, 3, 3, 0)
    return room.raw[start : start + 128]


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise RuntimeError(f"{function} failed with CUDA error {status}")
