"""Finds what tfmini lacks in a script or a model, by reading it and never running it."""

from __future__ import annotations

import ast
import inspect
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tfmini.legacy import alias
from tfmini.saving.graph_defs.decoding import graphs_in, read_model_file, unsupported_ops
from tfmini_core.errors import DataLossError
from tfmini_core.formats.files import open_regular
from tfmini_core.proto.graph_pb2 import GraphDef
from tfmini_core.proto.meta_graph_pb2 import MetaGraphDef, SavedModel
from tfmini_tools.scripts import python2
from tfmini_tools.scripts.notebooks import NOTEBOOK_ADVICE, is_notebook

_MODEL_SUFFIXES = (".pb", ".pbtxt", ".meta")
_ROOTS = ("tensorflow", "tfmini")
_FALLBACK_ERRORS = {"AttributeError", "ImportError", "ModuleNotFoundError"}
_UNKNOWN = object()


class Finding(NamedTuple):
    place: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


def files_under(path: str) -> Iterator[str]:
    """The file itself, or a folder's scripts and models, leaving out environments."""
    if not os.path.isdir(path):
        yield path
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(
            name
            for name in inner
            if not name.startswith(".") and not Path(folder, name, "pyvenv.cfg").exists()
        )
        wanted = (name for name in sorted(names) if name.endswith((".py", *_MODEL_SUFFIXES)))
        yield from (os.path.join(folder, name) for name in wanted)


def check_file(path: str) -> list[Finding]:
    """Raises DataLossError for a file that is named as a model but holds none."""
    if is_notebook(path):
        return [Finding(path, NOTEBOOK_ADVICE)]
    if path.endswith(_MODEL_SUFFIXES):
        return _check_model(path)
    with open_regular(path) as file:
        source = file.read()
    return _check_model(path) if b"\0" in source else _check_script(path, source)


def _check_model(path: str) -> list[Finding]:
    kinds: list[Any] = [GraphDef, MetaGraphDef, SavedModel]
    faults = []
    for kind in kinds:
        try:
            graphs = graphs_in(read_model_file(path, kind))
        except DataLossError as fault:
            faults.append(fault)
            continue
        return [
            Finding(f"{path}: node {node!r}", f"tfmini has no op {op}")
            for graph in graphs
            for op, nodes in unsupported_ops(graph).items()
            for node in nodes
        ]
    raise faults[0]


def _check_script(path: str, source: bytes) -> list[Finding]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, path)
    except SyntaxError as error:
        problem = python2.explain(error) or f"syntax error: {error.msg}"
        return [Finding(f"{path}:{error.lineno or 1}", problem)]
    return [
        Finding(f"{path}:{line}:{column + 1}", problem)
        for line, column, problem in sorted(_Script(tree).problems)
    ]


class _Script:
    """Follows the names that a script binds to TensorFlow, and notes each use that would fail."""

    def __init__(self, tree: ast.Module) -> None:
        self.problems: set[tuple[int, int, str]] = set()
        self._root = alias.new_alias()
        self._names: dict[str, Any] = {}
        nodes = list(ast.walk(tree))
        self._guarded = {inner for node in nodes for inner in _with_fallback(node)}
        # Bindings first, since a function may use a name that is bound below it.
        for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
            self._bind(node)
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                self._value(node)
            elif isinstance(node, ast.Call):
                self._check_keywords(node)

    def _bind(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names):
                for each in names:
                    root = each.name.partition(".")[0]
                    inner, outer = self._module(each.name, node), self._module(root, node)
                    self._set(each.asname or root, inner if each.asname else outer)
            case ast.ImportFrom(str(name), names, 0):
                module = self._module(name, node)
                for each in names:
                    if each.name != "*":
                        self._set(each.asname or each.name, self._member(module, each.name, node))
            case ast.Assign([ast.Name(name)], value) if node.col_offset == 0:
                self._names[name] = self._value(value)
            case ast.Attribute(owner, name, ast.Store()):
                if isinstance(module := self._value(owner), type(self._root)):
                    setattr(module, name, _UNKNOWN)  # the script supplies this name itself

    def _set(self, name: str, value: Any) -> None:
        if value is not _UNKNOWN:
            self._names[name] = value

    def _module(self, name: str, node: ast.stmt) -> Any:
        root, *parts = name.split(".")
        value: Any = self._root if root in _ROOTS else _UNKNOWN
        for part in parts:
            value = self._member(value, part, node)
        return value

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return self._member(self._value(node.value), node.attr, node)
        return self._names.get(node.id, _UNKNOWN) if isinstance(node, ast.Name) else _UNKNOWN

    def _member(self, owner: Any, name: str, node: ast.expr | ast.stmt) -> Any:
        if not isinstance(owner, ModuleType | type):  # an instance's attributes come with running
            return _UNKNOWN
        try:
            return getattr(owner, name)
        except AttributeError as error:
            is_class = isinstance(owner, type)
            self._note(node, f"tfmini has no {owner.__name__}.{name}" if is_class else str(error))
            return _UNKNOWN

    def _check_keywords(self, call: ast.Call) -> None:
        function = self._value(call.func)
        if not (inspect.isfunction(function) or inspect.isclass(function)):
            return
        try:
            parameters = inspect.signature(function).parameters
        except ValueError:  # as for a protocol message
            return
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for keyword in call.keywords:
                if keyword.arg is not None and keyword.arg not in parameters:
                    name = ast.unparse(call.func)
                    self._note(keyword, f"tfmini's {name} has no argument '{keyword.arg}'")

    def _note(self, node: ast.expr | ast.stmt | ast.keyword, problem: str) -> None:
        if node not in self._guarded:
            self.problems.add((node.lineno, node.col_offset, problem))


def _with_fallback(node: ast.AST) -> Iterator[ast.AST]:
    """What a `try` attempts before it falls back on another version's names."""
    if isinstance(node, ast.Try):
        caught = [each.type for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
        names = {getattr(n, "id", "") for each in caught if each for n in ast.walk(each)}
        is_probe = len(node.body) == 1 and None in caught and not hasattr(node.body[0], "body")
        if is_probe or names & _FALLBACK_ERRORS:
            yield from (inner for statement in node.body for inner in ast.walk(statement))
