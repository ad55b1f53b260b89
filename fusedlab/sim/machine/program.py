"""A kernel's PTX, parsed once and reused for every launch."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.machine.decode import ADVICE
from fusedlab.sim.machine.routine import Routine, collector_paused
from fusedlab.sim.memory.layout import Layout
from fusedlab.sim.ptx.bounds import MAX_VARIABLE_BYTES
from fusedlab.sim.ptx.debug_info import variable_offsets
from fusedlab.sim.ptx.idioms import find_cas_functions, is_spin
from fusedlab.sim.ptx.lowering import check_expansion, struct_piece_size
from fusedlab.sim.ptx.parser import parse, source_files
from fusedlab.sim.ptx.sources import Place, Sources
from fusedlab.sim.ptx.syntax import Address, Function, Instruction, Module, Symbol, UnsupportedError
from fusedlab.sim.ptx.targets import check_instructions


class Program:
    """`entry` is the kernel's mangled name. `sources` holds the text of each file that messages may quote, and `main`
    names the one whose lines errors and counters refer to.

    As on a GPU, `__device__` variables keep their values from one launch to the next.
    """

    def __init__(self, ptx: str, entry: str, sources: Mapping[str, str], main: str) -> None:
        self.ptx = ptx
        self.sources = Sources(source_files(ptx), sources, main)
        with _reading(self.sources):
            self.module = parse(ptx)
            if entry not in self.module.functions or not self.module.functions[entry].is_kernel:
                raise KernelError("launch", f"the PTX holds no kernel named {entry}")
            self.kernel = self.module.functions[entry]
            self.functions, symbols = _reachable(self.module, self.kernel)
            self.piece_size = struct_piece_size(self.module)
            check_expansion(self.functions, self.piece_size)
            _check_variables(self.module, self.functions, symbols)
            self.layout: Layout = Layout(self.module, self.functions, symbols, self.sources)
        self.static_shared = self.layout.static_shared  # what counts against a card's limit: less, for a -G build
        self.arch = self.module.target
        self.variable_offsets = variable_offsets(ptx) if self.module.is_debug else {}
        check_instructions(self.arch, self.functions, self.sources)
        self.cas_functions = find_cas_functions(self.functions)
        self.lock = threading.Lock()  # launches share the variables, so they take turns
        self.inputs: set[str] = set()  # the arrays that its last launch did not write, as the next is unlikely to
        self._routines: dict[str, Routine] = {}

    def routine(self, name: str) -> Routine:
        if name not in self._routines:
            with _reading(self.sources):
                self._routines[name] = Routine(self.module.functions[name], self)
        return self._routines[name]

    @cached_property
    def opcode_names(self) -> set[str]:
        bodies = (function.body for function in self.functions)
        return {i.opcode.partition(".")[0] for body in bodies for i in body if isinstance(i, Instruction)}

    @cached_property
    def spins(self) -> bool:
        """Whether some loop waits on a volatile flag. Elsewhere `volatile` is no excuse for a missing barrier."""
        loops = (block for function in self.functions for block in self.routine(function.name).blocks if block.loop)
        return any(is_spin(header) for header in loops)


@contextmanager
def _reading(sources: Sources) -> Iterator[None]:
    try:
        with collector_paused(), np.errstate(all="ignore"):  # a variable's first value may not fit its type
            yield
    except UnsupportedError as error:
        place = sources.place(error.locations)
        where = "" if place == Place() else f"at {place}, "
        headline = f"{where}the simulator cannot read {error}."
        listing = "\n".join(f"  {label} | {text}" for label, text in sources.quote(place))
        raise KernelError("unsupported", "\n\n".join(filter(None, [headline, listing, ADVICE])), place.line) from None


def _check_variables(module: Module, functions: list[Function], symbols: set[str]) -> None:
    declared = [*module.variables.values(), *(v for function in functions for v in function.variables.values())]
    size = sum(v.size for v in declared if v.name in symbols and v.space in ("global", "const"))
    if size > MAX_VARIABLE_BYTES:
        amounts = f"{size:,} bytes, and the limit is {MAX_VARIABLE_BYTES:,}"
        raise KernelError("launch", f"the kernel's __device__ variables are too large to simulate: {amounts}.")


def _reachable(module: Module, kernel: Function) -> tuple[list[Function], set[str]]:
    """The functions that the kernel may call, itself first, and every name that they mention."""
    functions: list[Function] = []
    symbols = {kernel.name}
    todo = [kernel.name]
    while todo:
        name = todo.pop()
        if name in module.functions:
            functions.append(module.functions[name])
            mentioned = set(_symbols(module.functions[name]))
        elif name in module.variables:
            mentioned = set(re.findall(r"[A-Za-z_$][\w$]*", module.variables[name].initializer))
        else:
            continue
        todo += sorted(mentioned - symbols)
        symbols |= mentioned
    return functions, symbols


def _symbols(function: Function) -> Iterator[str]:
    yield from (name for name, variable in function.variables.items() if variable.space == "local")  # always allocated
    for instruction in function.body:
        for operand in instruction.operands if isinstance(instruction, Instruction) else ():
            base = operand.base if isinstance(operand, Address) else operand
            if isinstance(base, Symbol):
                yield base.name
