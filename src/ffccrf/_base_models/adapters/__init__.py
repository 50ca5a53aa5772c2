"""The kinds of base model, one to a file. A file that is put here needs no further registration."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from ffccrf._base_models.adapter import Adapter

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def adapter_of(name: str, model: Any) -> Adapter:
    kind = next((kind for kind in Adapter.__subclasses__() if kind.serves(model)), Adapter)
    return kind(name, model)


def adapters_of(estimators: Any) -> list[Adapter]:
    """Return an adapter for each (name, model), and none for ``estimators=None``."""
    return [adapter_of(name, model) for name, model in estimators or ()]
