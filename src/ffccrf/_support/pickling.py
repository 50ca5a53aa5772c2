"""Pickles that name a class but not its file, so that files may move."""

from dataclasses import fields, is_dataclass
from typing import Any, SupportsIndex

_CLASSES: dict[str, type] = {}


class Stored:
    """A class whose name and attributes are part of the stored format.

    A dataclass stores its fields alone. A new field or parameter needs no migration if its default
    is a class attribute too: older pickles then fall back on that.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("ffccrf."):
            _CLASSES[cls.__name__] = cls

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        name = type(self).__name__
        if _CLASSES.get(name) is not type(self):
            return super().__reduce_ex__(protocol)  # a user's subclass
        if is_dataclass(self):
            return blank, (name,), {field.name: getattr(self, field.name) for field in fields(self)}
        return blank, (name,), self.__getstate__()


def blank(name: str) -> Any:
    """Return an instance, with no attributes yet, of the stored class of this name."""
    if name not in _CLASSES:
        raise ValueError(f"This model holds a {name}, which is new. Upgrade ffccrf to load it.")
    return object.__new__(_CLASSES[name])


blank.__module__ = "ffccrf._stored"
