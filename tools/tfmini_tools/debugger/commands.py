"""The debugger's commands: what each takes, and the text that it gives."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from tfmini_core.formats.paths import local_path
from tfmini_core.graph.ir import Ref
from tfmini_core.services.watching import Observation
from tfmini_tools.debugger import dumps, views
from tfmini_tools.debugger.filters import Filter, passing
from tfmini_tools.debugger.record import StepRecord

_MAX_ROWS = 60


@dataclass(frozen=True)
class Resume:
    """How far to go before the next prompt."""

    runs: int | None = 1  # None for no limit
    until: str = ""  # a filter's name
    watching: bool = True


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}\n{self.format_usage().strip()}")


class _Command(NamedTuple):
    names: tuple[str, ...]
    parser: _Parser
    act: Callable[[argparse.Namespace], str | Resume]


class Commands:
    """Answers lines about `record`, the latest watched step."""

    def __init__(self, filters: Mapping[str, Filter]) -> None:
        self.record: StepRecord | None = None
        self._filters = filters
        self._commands: list[_Command] = []
        run = self._add("run r", self._run, "Go to the end of the next run.")
        run("-t", "--times", type=int, metavar="N", help="to the end of the Nth run from here")
        run("-f", "--till_filter_pass", metavar="FILTER", help="until a tensor passes FILTER")
        run("-n", "--no_debug", action="store_true", help="without watching the tensors")
        self._add("continue c", lambda _: Resume(None, watching=False), "Go on without stopping.")
        listing = self._add("list_tensors lt", self._list, "List the tensors in execution order.")
        listing("-n", "--node_name_filter", default="", metavar="REGEX", help="by name")
        listing("-t", "--op_type_filter", default="", metavar="REGEX", help="by op type")
        listing("-d", "--device_filter", default="", metavar="REGEX", help="by device")
        listing("-f", "--tensor_filter", metavar="FILTER", help="by value")
        listing("-a", "--all", action="store_true", help=f"past the first {_MAX_ROWS}")
        printing = self._add("print_tensor pt", self._print, "Print a tensor, or a slice of it.")
        printing("tensor", help="such as add:0, add[0, 2:5] or while/add@3")
        printing("-n", "--number", type=int, help="which of its values, counting from 0")
        printing("-a", "--all", action="store_true", help="every element")
        printing("-w", "--write_path", metavar="FILE", help="save it as a .npy file")
        self._add("node_info ni", self._node, "Show a node's device, line, inputs and consumers.")(
            "node"
        )
        for names, upstream, what in (
            ("list_inputs li", True, "inputs"),
            ("list_outputs lo", False, "consumers"),
        ):
            tree = self._add(names, self._tree(upstream), f"Show a node's {what} as a tree.")
            tree("node")
            tree("-d", "--depth", type=int, default=1, help="levels to show")
        self._add("nan", lambda _: views.nan_cause(self._step()), "Trace a NaN or inf to its line.")
        self._add("run_info ri", lambda _: views.summary(self._step()), "Sum up the latest run.")
        self._add("save", self._save, "Write the latest run to a dump file.")("file")
        self._add("help h", self._help, "Show this, or a command's options.")("command", nargs="?")
        self._add("exit quit q", self._exit, "End the program.")

    def execute(self, line: str) -> str | Resume:
        """Raises ValueError, or the error of what it called, for a line that cannot be followed."""
        word, *words = re.sub(r"\s*\[.*\]", lambda match: "".join(match[0].split()), line).split()
        command = self._command(word)
        if {"-h", "--help"}.intersection(words):
            return command.parser.format_help().rstrip()
        return command.act(command.parser.parse_args(words))

    def completions(self, before: list[str], prefix: str) -> list[str]:
        """What the word that starts with `prefix` could be, after the words `before`."""
        if not before or before[0] in ("help", "h"):
            words = [name for command in self._commands for name in command.names]
        elif before[-1] in ("-f", "--till_filter_pass", "--tensor_filter"):
            words = list(self._filters)
        elif self.record is None:
            words = []
        elif before[0] in ("pt", "print_tensor"):
            words = [each.label if "@" in prefix else each.name for each in self.record.tensors]
        else:
            words = list(self.record.nodes)
        return sorted({word for word in words if word.startswith(prefix)})

    def _add(
        self, names: str, act: Callable[[argparse.Namespace], str | Resume], purpose: str
    ) -> Callable[..., object]:
        parser = _Parser(prog=names.split()[0], description=purpose, add_help=False)
        self._commands.append(_Command(tuple(names.split()), parser, act))
        return parser.add_argument

    def _command(self, word: str) -> _Command:
        for command in self._commands:
            if word in command.names:
                return command
        raise ValueError(f"there is no command '{word}'; `help` lists them")

    def _step(self) -> StepRecord:
        if self.record is None:
            raise ValueError("no run has been watched yet; type `run`")
        return self.record

    def _filter(self, name: str) -> Filter:
        if name not in self._filters:
            raise ValueError(f"there is no filter '{name}', only {', '.join(self._filters)}")
        return self._filters[name]

    def _node_name(self, name: str) -> str:
        node = Ref.parse(name.partition("@")[0]).node
        if node not in self._step().nodes:
            raise ValueError(f"this run needs no node named '{node}'; `lt` lists its tensors")
        return node

    def _run(self, args: argparse.Namespace) -> Resume:
        until = args.till_filter_pass or ""
        if args.times is not None and args.times < 1:
            raise ValueError(f"-t takes a number from 1 up, not {args.times}")
        if until:
            self._filter(until)
            if args.no_debug:
                raise ValueError("a filter needs the tensors, so -f cannot go with -n")
        return Resume(args.times or (None if until else 1), until, not args.no_debug)

    def _list(self, args: argparse.Namespace) -> str:
        record, name = self._step(), args.tensor_filter
        found = [
            each
            for each in (passing(record, self._filter(name)) if name else record.tensors)
            if re.search(args.node_name_filter, each.label)
            and re.search(args.op_type_filter, record.op(each.node))
            and re.search(args.device_filter, each.device)
        ]
        if not found:
            return "No tensor matches."
        shown = found if args.all else found[:_MAX_ROWS]
        rest = len(found) - len(shown)
        more = f"\n... and {rest} more: narrow it with -n, -t, -d or -f, or add -a." * bool(rest)
        return views.tensor_table(record, shown) + more

    def _print(self, args: argparse.Namespace) -> str:
        label, _, subscript = args.tensor.removesuffix("]").partition("[")
        values = self._values(label)
        number = len(values) - 1 if args.number is None else args.number
        if not 0 <= number < len(values):
            raise ValueError(f"'{label}' had {views.counted(len(values), 'value')}, counted from 0")
        tensor = values[number]
        text = views.tensor_value(tensor, subscript, args.all)
        if args.write_path and tensor.value is not None:
            value = np.asarray(tensor.value[views.parse_subscript(subscript or "...")])
            with open(local_path(args.write_path), "wb") as file:
                np.save(file, value.astype(bytes) if value.dtype.hasobject else value)
            text += f"\nSaved as {args.write_path}."
        if args.number is None and len(values) > 1:
            text += f"\nThis is the last of {len(values)} values: choose with NAME@ITERATION or -n."
        return text

    def _values(self, label: str) -> list[Observation]:
        name, *wanted = label.split("@")
        values = self._step().named(name)
        if not values:
            node = self._node_name(name)
            raise ValueError(f"'{name}' had no value in this run; `ni {node}` shows its node")
        chosen = [each for each in values if each.label.split("@")[1:][: len(wanted)] == wanted]
        if not chosen:
            raise ValueError(f"there is no {label}, only {values[0].label} to {values[-1].label}")
        return chosen

    def _node(self, args: argparse.Namespace) -> str:
        return views.node_info(self._step(), self._node_name(args.node))

    def _tree(self, upstream: bool) -> Callable[[argparse.Namespace], str]:
        return lambda args: views.tree(
            self._step(), self._node_name(args.node), args.depth, upstream
        )

    def _save(self, args: argparse.Namespace) -> str:
        dumps.write_dump(args.file, self._step())
        return f"Saved. `tfmini debug --open {args.file}` opens it."

    def _help(self, args: argparse.Namespace) -> str:
        if args.command:
            return self._command(args.command).parser.format_help().rstrip()
        lines = [f"{', '.join(c.names):18}{c.parser.description}" for c in self._commands]
        return "\n".join([*lines, "Tab completes names, and the arrow keys recall earlier lines."])

    def _exit(self, _: argparse.Namespace) -> NoReturn:
        raise SystemExit(0)
