"""The course's exercises. Every module here is a topic, and each `Exercise` and `Ladder` that it names is found."""

import difflib
import functools
import importlib
import pkgutil
from collections.abc import Mapping
from typing import TypeVar

from fusedlab.workbook.declaration import Exercise
from fusedlab.workbook.timing.ladder import Ladder

_Declared = TypeVar("_Declared", Exercise, Ladder)


def exercises() -> list[Exercise]:
    """Every exercise, in the order of the course."""
    return sorted(_declared(Exercise).values(), key=lambda found: found.lesson)


def exercise(name: str) -> Exercise:
    return _look_up(_declared(Exercise), name, "exercise")


def ladders() -> list[Ladder]:
    return list(_declared(Ladder).values())


def ladder_named(name: str) -> Ladder:
    return _look_up(_declared(Ladder), name, "ladder")


def _declared(kind: type[_Declared]) -> dict[str, _Declared]:
    found: dict[str, _Declared] = {}
    for value in _everything():
        if isinstance(value, kind) and found.setdefault(value.name, value) is not value:
            raise ValueError(f"two declarations share the name {value.name!r}")
    return found


@functools.cache
def _everything() -> list[object]:
    topics = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [value for topic in topics for value in vars(topic).values()]


def _look_up(known: Mapping[str, _Declared], name: str, what: str) -> _Declared:
    if name in known:
        return known[name]
    close = difflib.get_close_matches(str(name), known, n=1)
    suggestion = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
    raise LookupError(f"There is no {what} named {name!r}. {suggestion}")
