"""Fields of a dataclass that are worked out when they are first read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Later(Generic[T]):
    """A value that may never be asked for. Pickled or deeply copied, it is the value itself."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self._values = compute, list[T]()

    def __call__(self) -> T:
        if not self._values:
            self._values.append(self._compute())
        return self._values[0]

    def __reduce__(self) -> tuple[Callable[[T], T], tuple[T]]:
        return now, (self(),)


def now(value: T | Later[T]) -> T:
    return value() if isinstance(value, Later) else value


class Lazy(Generic[T]):
    """`name: Lazy[T] = Lazy()` is a field, with no default, that takes a T or a `Later` and reads as a T.

    `dataclasses.replace` and `asdict` read every field.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            raise AttributeError(self._name)  # which tells `dataclass` that there is no default
        value: T | Later[T] = vars(instance)[self._name]
        return now(value)

    def __set__(self, instance: object, value: T | Later[T]) -> None:
        vars(instance)[self._name] = value
