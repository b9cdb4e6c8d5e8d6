"""Finds the tensors among a function's arguments, and substitutes other tensors for them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _kinds
from ._declarations import Key
from ._kinds import Memory


@dataclass
class Example:
    """A tensor whose layout is varied."""

    name: str
    path: tuple[Any, ...]  # A position or keyword, and then the indices within that argument.
    value: Any
    memory: Memory
    order: list[int]  # Its dimensions, from the outermost.


def _order(memory: Memory) -> list[int]:
    """The dimensions by decreasing stride. Those of size 1 or stride 0 keep their places."""
    order = list(range(len(memory.shape)))
    spread = [dim for dim in order if memory.shape[dim] > 1 and memory.strides[dim] != 0]
    by_stride = sorted(spread, key=lambda dim: -abs(memory.strides[dim]))
    for place, dim in zip(spread, by_stride, strict=True):
        order[place] = dim
    return order


def _parameter_names(fn: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def items_of(value: Any) -> list[tuple[Any, Any]]:
    """The keys and members of a container that may hold tensors."""
    if type(value) is dict:
        return list(value.items())
    plain = type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make"))
    return list(enumerate(value)) if plain else []


class Arguments:
    """The arguments of one call. A tensor that is passed twice is a single Example."""

    def __init__(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.args, self.kwargs = tuple(args), dict(kwargs)
        self.examples: list[Example] = []
        self.notes: list[str] = []
        self._index: dict[int, int] = {}
        self._containers: set[int] = set()  # The ids of containers that hold an example.
        self._by_key: dict[Key, list[str]] = {}
        names = _parameter_names(fn)
        for position, value in enumerate(self.args):
            named = position < len(names) and names[position] not in self.kwargs
            name = names[position] if named else f"args[{position}]"
            self._by_key[position] = self._visit(value, name, (position,), set())
        for name, value in self.kwargs.items():
            self._visit(value, name, (name,), set())

    def _visit(self, value: Any, name: str, path: tuple[Any, ...], outer: set[int]) -> list[str]:
        found: list[str] = []
        if _kinds.is_torch(value) or _kinds.is_numpy(value) or hasattr(type(value), "__dlpack__"):
            if reason := _kinds.obstacle(value):
                self.notes.append(f"{name} was passed as it is, because {reason}")
            else:
                if self._index.setdefault(id(value), len(self.examples)) == len(self.examples):
                    memory = _kinds.memory_of(value)
                    self.examples.append(Example(name, path, value, memory, _order(memory)))
                found = [self.examples[self._index[id(value)]].name]
        elif id(value) not in outer:
            for key, member in items_of(value):
                found += self._visit(member, f"{name}[{key!r}]", (*path, key), outer | {id(value)})
            if found:
                self._containers.add(id(value))
        if found:
            self._by_key[name] = found
        return found

    def names_for(self, key: Key) -> list[str]:
        """The names of the examples that a key selects. A container's key selects all in it."""
        return self._by_key.get(key, [])

    def index_of(self, value: Any) -> int | None:
        return self._index.get(id(value))

    def holds_examples(self, value: Any) -> bool:
        return id(value) in self._containers

    def filled(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with one of `tensors` in the place of each example."""

        def fill(value: Any) -> Any:
            if (index := self.index_of(value)) is not None:
                return tensors[index]
            if not self.holds_examples(value):
                return value
            if type(value) is dict:
                return {key: fill(member) for key, member in value.items()}
            return getattr(value, "_make", type(value))([fill(member) for member in value])

        return [fill(each) for each in self.args], {k: fill(v) for k, v in self.kwargs.items()}
