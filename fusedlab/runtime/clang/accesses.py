"""Rewrites the two kinds of memory access that clang's PTX has and NVRTC's does not."""

import math
import re

_WIDENED_LOAD = re.compile(
    r'\t\.pragma "used_bytes_mask (?P<mask>\w+)";\n\t(?P<load>ld[\w.:]*)\.v\d\.(?P<type>[a-z](?P<bits>\d+))\s+'
    r"\{(?P<results>.*)\}, \[(?P<base>[^+\]]*)(?:\+(?P<offset>-?\d+))?\];"
)
_DEVICE_FUNCTION = re.compile(r"^((?:\.\w+ )?\.func [^{;]*\{\n)((?:(?!\}$).*\n)*)", re.MULTILINE)
_STRUCT_PARAMETER = re.compile(r"\.b8 ([\w$]+)\[(\d+)\]")
_FRAME = re.compile(r"\t\.local .*\s(__local_depot\d+)\[(\d+)\];\n\t\.reg \.b64\s+%SP;\n\t\.reg \.b64\s+%SPL;\n")
_ALIGNMENT = 16


def narrow_loads(ptx: str) -> str:
    """clang loads a whole vector for some of its elements. The others would pass for an overrun or a race."""

    def used_elements(load: re.Match[str]) -> str:
        mask, size, start = int(load["mask"], 0), int(load["bits"]) // 8, int(load["offset"] or 0)
        return "\n".join(
            f"\t{load['load']}.{load['type']} \t{result}, [{load['base']}+{start + index * size}];"
            for index, result in enumerate(load["results"].split(", "))
            if mask >> index * size & 2**size - 1
        )

    return _WIDENED_LOAD.sub(used_elements, ptx)


def copy_addressed_parameters(ptx: str) -> str:
    """Copies a struct argument whose address is taken to the function's stack, which clang leaves to the assembler."""
    return _DEVICE_FUNCTION.sub(_with_copies, ptx)


def _with_copies(function: re.Match[str]) -> str:
    head, body = function.groups()
    addressed = [(name, int(size)) for name, size in _STRUCT_PARAMETER.findall(head) if f", {name};" in body]
    if not addressed:
        return function[0]
    frame = _FRAME.search(body)
    depot, end = (frame[1], int(frame[2])) if frame else ("__local_depot", 0)
    steps = [".reg .b64 %SP, %SPL", ".reg .b32 %piece", f"mov.b64 %SPL, {depot}"]
    for index, (name, size) in enumerate(addressed):
        start, piece, copy = end + -end % _ALIGNMENT, math.gcd(size, 4), f"%copy{index}"
        end = start + size
        steps += [f".reg .b64 {copy}", f"add.u64 {copy}, %SPL, {start}"]
        for offset in range(0, size, piece):
            steps.append(f"ld.param.b{8 * piece} %piece, [{name}+{offset}]")
            steps.append(f"st.local.b{8 * piece} [{copy}+{offset}], %piece")
        body = body.replace(f", {name};", f", {copy};")
    steps.insert(0, f".local .align {_ALIGNMENT} .b8 {depot}[{end}]")
    return head + "".join(f"\t{step};\n" for step in steps) + _FRAME.sub("", body)
