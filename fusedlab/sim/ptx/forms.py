"""The types and the operands that each instruction takes. On a GPU the assembler checks these, but none runs here.

A form has a word for each operand:

    r, d, a a register for a result, the same or `_`, and a value: as wide as the opcode's last type
    d32 ap  the same, of 32 bits, or a predicate; with * of any width but a predicate's, and with . of any at all
    n, m, t a constant, an address in brackets, and a tensor map with coordinates
    {d}     a vector of those, in braces or as `d|p`; or one alone
    a?      an operand that may be left out
"""

from functools import lru_cache

from fusedlab.sim.ptx.syntax import DTYPES, Address, Garbled, Group, Immediate, Negated, Operand, Register, Symbol

_INTEGER = frozenset(f"{letter}{bits}" for letter in "bus" for bits in (16, 32, 64))
_WORD = frozenset({"b32", "u32", "s32"})
_WIDE = _WORD | {"b64", "u64", "s64"}
_PAIRS = frozenset({"s16x2", "u16x2"})
_NUMBER = frozenset(DTYPES) - {"pred", "tf32"} - _PAIRS
_STORED = _NUMBER | {"tf32"}
_ANY = None

# By a name in the registry. After a +, a modifier or an earlier type: that form is for the opcodes that have it.
_TABLE: dict[str, tuple[frozenset[str] | None, str]] = {
    "add sub min max": (_NUMBER | _PAIRS, "d a a"),
    "div rem mul mul24 addc subc copysign": (_NUMBER, "d a a"),
    "mul+wide": (_INTEGER, "d* a a"),
    "mad fma madc mad24 sad": (_NUMBER, "d a a a"),
    "mad+wide": (_INTEGER, "d* a a a*"),
    "neg abs sqrt rcp rsqrt sin cos lg2 ex2 tanh": (_NUMBER, "d a"),
    "dp4a dp2a vabsdiff2 vabsdiff4 prmt shf.l shf.r fns": (_WORD, "d a a a"),
    "and or xor": (_INTEGER | {"pred"}, "d a a"),
    "not": (_INTEGER | {"pred"}, "d a"),
    "cnot brev": (_INTEGER, "d a"),
    "shl shr": (_INTEGER, "d a a32"),
    "popc clz bfind": (_WIDE, "d32 a"),
    "bfe": (_WIDE, "d a a32 a32"),
    "bfi": (_WIDE, "d a a a32 a32"),
    "bmsk szext": (_WORD, "d a a"),
    "lop3": (_WORD, "d a a a n"),
    "setp": (_NUMBER, "{dp} a a"),
    "setp+and setp+or setp+xor": (_NUMBER, "{dp} a a ap"),
    "set": (_NUMBER, "d* a a"),
    "set+and set+or set+xor": (_NUMBER, "d* a a ap"),
    "testp": (_NUMBER, "dp a"),
    "selp": (_NUMBER, "d a a ap"),
    "slct": (_NUMBER, "d* a* a* a"),
    "mov": (_ANY, "{d.} {a.}"),
    "cvt": (_STORED, "d* a*"),
    "cvt+f16x2 cvt+bf16x2": (_STORED, "d* a* a*"),
    "cvt+tf32": (frozenset({"tf32", "f32"}), "d a"),
    "cvta": (_WIDE, "d a"),
    "isspacep": (_ANY, "dp a64"),
    "local": (_WIDE, "d a n"),
    "ld ldu": (_STORED, "{d*} m"),
    "st": (_STORED, "m {a*}"),
    "atom": (_NUMBER, "d m a"),
    "atom+and atom+or atom+xor atom+inc atom+dec": (_WIDE, "d m a"),
    "atom+cas": (_INTEGER, "d m a a"),
    "red": (_NUMBER, "m a"),
    "red+and red+or red+xor red+inc red+dec": (_WIDE, "m a"),
    "bra": (_ANY, "a*"),
    "brx.idx": (_ANY, "a32 a*"),
    "call": (_ANY, "{d.} a64 {a.}"),
    "ret": (_ANY, "{a.}?"),
    "exit trap brkpt membar fence fence.mbarrier_init griddepcontrol": (_ANY, ""),
    "fence.proxy": (_ANY, "m? n?"),
    "nanosleep": (_ANY, "a32"),
    "setmaxnreg": (_ANY, "n"),
    "prefetch prefetchu applypriority": (_ANY, "m n?"),
    "cp.async.bulk.prefetch": (_ANY, "m a*? a*?"),
    "cp.async.bulk.prefetch+tensor": (_ANY, "t {a*}? a*?"),
    "bar barrier": (_ANY, "a32 a32?"),
    "bar+arrive barrier+arrive": (_ANY, "a32 a32"),
    "bar+red barrier+red": (_WORD | {"pred"}, "d a32 a. ap?"),
    "bar.warp.sync": (_ANY, "a32"),
    "barrier.cluster.arrive barrier.cluster.wait": (_ANY, ""),
    "shfl.sync": (_WORD | {"f32"}, "{d.} a a a a"),
    "vote.sync": (_WORD | {"pred"}, "d ap a32"),
    "match": (_WIDE, "{d.} a a32"),
    "redux.sync": (_WORD | {"f32"}, "d a a"),
    "elect.sync": (_ANY, "{d.} a32"),
    "activemask": (_WORD, "d"),
    "cp.async.ca cp.async.cg": (_ANY, "m m n a.? a64?"),
    "cp.async.commit_group cp.async.wait_all cp.async.bulk.commit_group wgmma.fence wgmma.commit_group": (_ANY, ""),
    "cp.async.wait_group cp.async.bulk.wait_group wgmma.wait_group": (_ANY, "n"),
    "cp.async.mbarrier.arrive mbarrier.inval": (_ANY, "m"),
    "cp.async.bulk": (_ANY, "m m a32 m a*? a64?"),
    "cp.async.bulk+bulk_group": (_ANY, "m m a32 a64?"),
    "cp.async.bulk.tensor": (_ANY, "m t m {a*}? a*? a64?"),
    "cp.async.bulk.tensor+bulk_group": (_ANY, "t m a64?"),
    "mbarrier.init mbarrier.expect_tx mbarrier.complete_tx": (_ANY, "m a32"),
    "mbarrier.arrive mbarrier.arrive_drop": (_ANY, "d64 m a32?"),
    "mbarrier.test_wait mbarrier.try_wait": (_ANY, "dp m a* a32?"),
    "ldmatrix": (_ANY, "{r32} m"),
    "stmatrix": (_ANY, "m {a32}"),
    "wmma.load": (_ANY, "{d*} m a32?"),
    "wmma.store": (_ANY, "m {a*} a32?"),
    "wmma.mma mma": (_ANY, "{r*} {a*} {a*} {a*}"),
    "red+cas abs+sat abs+relu abs+cc neg+sat neg+relu neg+cc": (frozenset(), ""),  # PTX has none of these
    "wgmma.mma_async": (_ANY, "{r32} {a*} a64 a. n? n? n? n?"),
}
FORMS = {name: (types, words.split()) for names, (types, words) in _TABLE.items() for name in names.split()}

# How many types an opcode may name, where that is more than one.
_MOST_TYPES = {"cvt": 2, "set": 2, "slct": 2, "dp2a": 2, "dp4a": 2, "vabsdiff2": 3, "vabsdiff4": 3}
_MOST_TYPES |= {"wgmma.mma_async": 3, "wmma.mma": 4, "mma": 4}
_VECTOR_LENGTHS = {"v2": 2, "v4": 4, "v8": 8, "x1": 1, "x2": 2, "x4": 4}
_COUNTED = ("ld", "ldu", "st", "ldmatrix", "stmatrix")  # a modifier gives the length of their vector
_AT_MOST_PAIRS = ("setp", "shfl.sync", "match", "elect.sync")

# All that a form asks of an operand: a register's type, one of the words below, or a tuple of those for a group.
Shape = str | tuple["Shape", ...]
_CONSTANT, _ADDRESS, _TENSOR = "#n", "#m", "#t"
_FLOAT, _SYMBOL, _SINK, _NEGATED, _GARBLED = "#f", "#s", "#_", "#!", "#?"


def flaw(name: str, types: tuple[str, ...], modifiers: tuple[str, ...], operands: tuple[Operand, ...]) -> str | None:
    """What is wrong with an instruction, to follow "with", if anything is."""
    found = _flaw(name, types, modifiers, tuple([o.type if type(o) is Register else _shape(o) for o in operands]))
    return found and next((operand.what for operand in operands if isinstance(operand, Garbled)), found)


def _shape(operand: Operand) -> Shape:
    match operand:
        case Register():
            return operand.type
        case Immediate():
            return _FLOAT if operand.float_bits else _CONSTANT
        case Address(base, _, None):
            return _ADDRESS if _fits(_shape(base), "a32", "") or _fits(_shape(base), "a64", "") else _GARBLED
        case Address(base, _, Group(items)):
            is_tensor = _fits(_shape(base), "a64", "") and all(_fits(_shape(item), "a32", "") for item in items)
            return _TENSOR if is_tensor else _GARBLED
        case Symbol():
            return _SINK if operand.name == "_" else _SYMBOL
        case Group():
            return tuple(map(_shape, operand.items))
        case Negated(Register(_, "pred")):
            return _NEGATED
    return _GARBLED


@lru_cache(maxsize=4096)
def _flaw(name: str, types: tuple[str, ...], modifiers: tuple[str, ...], shapes: tuple[Shape, ...]) -> str | None:
    keys = (*(f"{name}+{modifier}" for modifier in (*modifiers, *types[:-1])), name)
    if (form := next((FORMS[key] for key in keys if key in FORMS), None)) is None:
        return None
    allowed, words = form
    if allowed is not None and not (types and allowed.issuperset(types)):
        return "this type" if types else "no type"
    if len(types) > _MOST_TYPES.get(name, 1):
        return "so many types"
    fewest = sum(not word.endswith("?") for word in words)
    if not fewest <= len(shapes) <= len(words):
        wanted = f"{fewest} to {len(words)}" if fewest < len(words) else fewest
        return f"{len(shapes)} operand{'' if len(shapes) == 1 else 's'} in place of {wanted}"
    width = _width(types[-1]) if types else "*"
    for number, (shape, word) in enumerate(zip(shapes, words, strict=False), start=1):
        items = shape if isinstance(shape, tuple) and word.startswith("{") else (shape,)
        if word.startswith("{") and not _length_fits(name, modifiers, width, shape):
            return f"a vector of {len(items)} as operand {number}"
        for item in items:
            if not _fits(item, word.strip("{}?"), width):
                return f"{_described(item)} as operand {number}"
    return None


def _length_fits(name: str, modifiers: tuple[str, ...], width: str, shape: Shape) -> bool:
    length = len(shape) if isinstance(shape, tuple) else 1
    if name == "mov" and isinstance(shape, tuple):  # it packs or unpacks whole bytes
        return length in (1, 2, 4, 8) and width.isdigit() and int(width) >= 8 * length
    if name in _COUNTED:
        return length == next((_VECTOR_LENGTHS[modifier] for modifier in modifiers if modifier in _VECTOR_LENGTHS), 1)
    return name in ("call", "ret") or 1 <= length <= (2 if name in _AT_MOST_PAIRS else 128)


def _fits(shape: Shape, word: str, own_width: str) -> bool:
    role, width = word[0], word[1:] or own_width
    if role in "nmt":
        return shape == f"#{role}"
    if isinstance(shape, str) and shape in DTYPES:
        return width in (".", _width(shape)) or (width == "*" and shape != "pred")
    if role in "rd":
        return role == "d" and shape == _SINK
    return shape in (_CONSTANT, _FLOAT, _SYMBOL) or (shape == _NEGATED and width in "p.")


def _width(type_name: str) -> str:
    return "p" if type_name == "pred" else str(8 * DTYPES[type_name].itemsize)


def _described(shape: Shape) -> str:
    names = {
        _CONSTANT: "a constant",
        _FLOAT: "a constant float",
        _SYMBOL: "a name that is no register",
        _SINK: "`_`",
        _NEGATED: "a negated predicate",
        _ADDRESS: "an address",
        _TENSOR: "a tensor's coordinates",
        _GARBLED: "a wrong use of a register",
    }
    return "a vector" if isinstance(shape, tuple) else names.get(shape, f"a .{shape[:20]} register")
