"""Launches faulty samples without torch, each buffer an allocation of its own: what compute-sanitizer watches.

python bare_launch.py GRID BLOCK LENGTH NAME CUBIN SYMBOL [NAME CUBIN SYMBOL ...]
"""

import array
import ctypes
import sys
from pathlib import Path
from typing import Any

from cuda.bindings import driver


def call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        sys.exit(f"{function.__name__} failed: {status.name}")
    return results[0] if results else None


def main(words: list[str]) -> None:
    grid, block, length = map(int, words[:3])
    call(driver.cuInit, 0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, 0)))
    values = array.array("f", range(length))
    for name, cubin, symbol in zip(words[3::3], words[4::3], words[5::3], strict=True):
        module = call(driver.cuModuleLoadData, Path(cubin).read_bytes())
        function = call(driver.cuModuleGetFunction, module, symbol.encode())
        x, y = (call(driver.cuMemAlloc, 4 * length) for _ in "xy")
        call(driver.cuMemcpyHtoD, x, values.buffer_info()[0], 4 * length)
        arguments = (ctypes.c_uint64(int(x)), ctypes.c_uint64(int(y)), ctypes.c_int(length))
        pointers = (ctypes.c_void_p * 3)(*map(ctypes.addressof, arguments))
        call(driver.cuLaunchKernel, function, grid, 1, 1, block, 1, 1, 0, 0, ctypes.addressof(pointers), 0)
        (status,) = driver.cuCtxSynchronize()
        print(f"\nRAN {name} {status.name}", flush=True)
        if status:  # the context is lost, and the caller starts another process for the rest
            return


if __name__ == "__main__":
    main(sys.argv[1:])
