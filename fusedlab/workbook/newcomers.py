"""Plain words for the mistakes that someone who comes from Python makes in C, whatever the exercise."""

import re

from fusedlab.workbook import cells

# These compile, and mean something else.
_HABITS = {
    r"\w\[[\w .+*-]+,[\w .+*,-]+\]": "`x[a, b, c]` compiles in C, but means `x[c]`. A pointer takes one flat index: "
    "element `[a, b, c]` of an `[A, B, C]` tensor is at `(a * B + b) * C + c`.",
    r"\b0 *<=? *[\w.]+( *[+*-] *[\w.]+)* *<=? *\w": "`0 <= i < n` compiles in C, but compares the first result, "
    "0 or 1, with `n`. Write `0 <= i && i < n`.",
}
_ERRORS = {
    r'expected a ";"': "A missing `;` is noticed late, so look at the end of the line before too.",
    r'more than one instance of overloaded function "(max|min)"': "Both arguments must have one type, and `0` is an "
    "`int`. For floats, write `fmaxf(a, 0.0f)` or `fminf(a, 0.0f)`.",
    r"expression must be a modifiable lvalue": "What is declared `const`, as the inputs are, cannot be assigned to. "
    "Keep the new value in a variable of your own.",
    r'identifier "(__float_to_tf32|fill_fragment|(load_matrix|store_matrix|mma)_sync|mem_row_major)"': "WMMA's names "
    "begin with `wmma::`.",
    r'overloaded function "nvcuda::wmma::': "Compare the call with the lesson's table, argument by argument. A "
    "pointer is `m + i` or `&m[i]`, and a fragment is one fragment, not an array of them.",
    r'identifier "\w+" is undefined': "A name must be declared with its type, and lasts until its closing brace. A "
    "struct's field is written `shape.length`. Names from other cells and from PyTorch are not known here.",
    r'operand of "\*" must be a pointer|must have integral or unscoped enum type': "C has no `**`, so write a square "
    "as `a * a`. And `^`, `%` and an index take only integers.",
    r"must have arithmetic or unscoped enum type": "If the marked name is a pointer, it needs an index, as in `x[i]`.",
    r"initializer not allowed for __shared__": "Declare a shared variable with no value, and let one thread assign it.",
}
_REMARK = "Remark: The warnings can be suppressed"


def python_habit(source: str) -> str | None:
    """Advice on the first piece of Python that a failing source holds."""
    code = cells.without_comments(source)
    return next((advice for pattern, advice in _HABITS.items() if re.search(pattern, code)), None)


def on_compile_error(log: str) -> str:
    """Advice on the first error, since later ones often only follow from it."""
    first = next((line for line in log.splitlines() if "error: " in line), "")
    return next((advice for pattern, advice in _ERRORS.items() if re.search(pattern, first)), "")


def tidied(log: str) -> str:
    """The compiler's messages, each once for a line, and without its tip on an option that a cell cannot pass."""
    messages: dict[str, str] = {}
    for message in log.split("\n\n"):
        if not message.startswith(_REMARK):
            messages.setdefault(message.partition("\n")[0], message)
    return "\n\n".join(messages.values())
