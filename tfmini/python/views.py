"""Modules that show tfmini's names under TensorFlow's module paths, and their importer."""

from __future__ import annotations

import importlib.abc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tfmini import namespaces
from tfmini.python.paths import SOURCES, children


class View(ModuleType):
    """A package whose names are looked up in tfmini. A script may patch it and harm no other."""

    def __init__(
        self, name: str, path: str, sources: Sequence[str | ModuleType], root: View | None = None
    ) -> None:
        super().__init__(name)
        self.__root = root or self
        self.__path__: list[str] = []
        self.__place = path  # dotted, below the root
        self.__sources = sources

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in namespaces.public_names(self) if each not in ("v1", "python")]
        if name.startswith(("__", "_View__")):
            raise namespaces.missing_name(self.__name__, name, self)
        path = f"{self.__place}.{name}".lstrip(".")
        sources: Sequence[str | ModuleType] = SOURCES.get(path, ())
        if not sources:
            holder = next((each for each in self.__holders() if hasattr(each, name)), None)
            if holder is not None:
                value = getattr(holder, name)
                if not _is_namespace(value):
                    return value
                if value is sys.modules["tfmini"]:  # tf.compat.v1
                    return self.__root
                sources = [value]
            elif name not in children(self.__place):
                raise namespaces.missing_name(self.__name__, name, self)
        view = View(f"{self.__name__}.{name}", path, sources, self.__root)
        setattr(self, name, view)
        return view

    def __dir__(self) -> list[str]:
        held = (name for each in self.__holders() for name in namespaces.public_names(each))
        return sorted({*vars(self), *children(self.__place), *held})

    def __holders(self) -> list[object]:
        return [namespaces.load(each) if isinstance(each, str) else each for each in self.__sources]


def _is_namespace(value: object) -> bool:
    return isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "tfmini"


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `import root.a.b` give what `root.a.b` gives, for one root module."""

    def __init__(self, name: str, root: ModuleType) -> None:
        self._name, self._root = name, root

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name and not fullname.startswith(self._name + "."):
            return None
        module = self._root
        try:
            for name in fullname.removeprefix(self._name).split(".")[1:]:
                module = getattr(module, name)
        except AttributeError as error:
            # It has no `name`, or `from a import b` would swallow it for a message of its own.
            raise ModuleNotFoundError(str(error)) from None
        if not isinstance(module, ModuleType):
            return None
        return ModuleSpec(fullname, self, loader_state=module, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        view = sys.modules[module.__name__] = module.__spec__.loader_state
        view.__spec__ = view.__spec__ or module.__spec__
