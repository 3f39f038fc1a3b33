"""Importing a module only once it is used."""

from importlib import import_module


class OnFirstUse:
    """Unlike importlib's LazyLoader before Python 3.12, it is safe to use from several threads."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(import_module(self._module, __package__), name)
