"""No source infers anything from a part of an op's name. What an op is, its schema says."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ["tfmini", *(f"{x}/tfmini_{x}" for x in ("core", "master", "worker", "ps", "tools"))]
# How the source spells an op's type. `op.name` is a node's name, which may be taken apart.
OP_TYPE = re.compile(r"(.*\.)?(op|op_type|op\.type|schema\.name|op\(.*\))")
STRING_METHODS = {
    *("startswith", "endswith", "removeprefix", "removesuffix", "replace", "count"),
    *("partition", "rpartition", "split", "rsplit", "find", "rfind", "index"),
    *("strip", "lstrip", "rstrip"),
}
PATTERN_FUNCTIONS = {"match", "fullmatch", "search", "findall", "sub", "fnmatch"}
ALLOWED = {
    "tfmini/ops/dense/factories.py",  # spells the whole name in snake case
    "tools/tfmini_tools/debugger/commands.py",  # applies the user's own pattern
}


def taken_apart(node):
    """The expressions of which this one looks at a part."""
    match node:
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[whole]):
            return [whole]
        case ast.Subscript(value=whole):
            return [whole]
        case ast.Call(func=ast.Attribute(value=whole, attr=name)) if name in STRING_METHODS:
            return [whole]
        case ast.Call(func=ast.Attribute(attr=name), args=args) if name in PATTERN_FUNCTIONS:
            return args
    return []


def partial_matches(source):
    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if any(OP_TYPE.fullmatch(ast.unparse(whole)) for whole in taken_apart(node))
    ]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_source_matches_a_part_of_an_ops_name(package):
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / package).rglob("*.py")}
    assert files
    found = {name: partial_matches((ROOT / name).read_text()) for name in files - ALLOWED}
    assert {name: matches for name, matches in found.items() if matches} == {}


@pytest.mark.parametrize(
    "source",
    [
        "'Enqueue' in unit.node.op",
        "op.type.removesuffix('Grad')",
        "op_type.startswith('Stateless')",
        "node.op[-3:]",
        "re.match('Conv', node.schema.name)",
    ],
)
def test_the_scan_finds(source):
    assert partial_matches(source) == [source]
