"""Mutation testing: removing or inverting any check that decides a verdict must fail a test.

    python fuzz/mutate.py                             every mutant; exit 1 if one is left
    python fuzz/mutate.py --only profiles/open/       those whose name has this text
    python fuzz/mutate.py --results run.json          keep each killing test, and try that first
    python fuzz/mutate.py --results run.json --resume skip the mutants that were killed
    python fuzz/mutate.py tests/replay                with these tests only

No file is changed. The modules are compiled once, with a switch at each mutant. A first run of the
tests notes, for each mutant, the tests in which it would have changed a value. Then a forked
process for each mutant turns its switch on, and runs just those tests until one fails.

A mutant that survives needs a test, or a place in `equivalent.txt`. There, each paragraph is a
reason, after `#`, and the names of the mutants that it applies to. Needs `fork`.
"""

import argparse
import ast
import ctypes
import gc
import json
import mmap
import operator
import os
import re
import resource
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "owp_verify"
SOURCES = [
    *("replay/*.py", "profiles/**/*.py", "trust/keys.py", "disputes/packages.py"),
    *("concurrency/signatures.py", "checkout/comparison.py", "repository/*.py"),
]
TESTS = [
    *("tests/profiles", "tests/replay", "tests/trust", "tests/disputes", "tests/checkout"),
    *("tests/concurrency/test_signature_workers.py", "tests/repository"),
]
OTHER_PROCESS = {"run_verify", "run_bundle"}  # fixtures whose program has no switches
MOST_MUTANTS = 1 << 14
MEMORY_BYTES = 4 << 30
BLOCKED_SECONDS = 60  # of wall time, for a mutant that waits without using the processor

Relation = Callable[[Any, Any], object]
RELATIONS: dict[type, Relation] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.IsNot: operator.is_not,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}
SHIFTED = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_PLAIN_VALUE = ast.Name | ast.Attribute | ast.Dict


@dataclass(eq=False)
class Mutant:
    """One changed check, with the tests in which the change would have made a difference."""

    name: str  # file, function, operator and code, so that it outlasts edits elsewhere
    line: int
    tests: list[pytest.Item] = field(default_factory=list)


class Switches:
    """What the compiled modules call at each mutant."""

    def __init__(self) -> None:
        self.mutants: list[Mutant] = []
        self.links: list[tuple[Relation, list[tuple[int, Relation]]]] = []
        self.active: int | None = None
        # 1 for each that would have changed a value, here or in a forked worker.
        self.touched = mmap.mmap(-1, MOST_MUTANTS)

    def force(self, number: int, value: object, forced: bool) -> object:
        """Return `forced` in place of `value` if this mutant is the active one."""
        if bool(value) is not forced:
            self.touched[number] = 1
            if number == self.active:
                return forced
        return value

    def compare(self, first_link: int, *values: object) -> bool:
        """Evaluate a comparison, or the active mutant's variant of it."""
        for index in range(len(values) - 1):
            relation, variants = self.links[first_link + index]
            left, right = values[index : index + 2]
            holds = true = relation(left, right)
            for number, variant in variants:
                if variant(left, right) != true:
                    self.touched[number] = 1
                    holds = not true if number == self.active else holds
            if not holds:
                return False
        return True


class Mutator(ast.NodeTransformer):
    """Builds the switches into one module."""

    def __init__(self, file: str, switches: Switches) -> None:
        self.file, self.switches = file, switches
        self.functions: list[str] = []
        self.names: Counter[str] = Counter()
        self.forcings: dict[ast.AST, list[tuple[str, bool]]] = {}

    def visit(self, node: ast.AST) -> Any:
        """Wrap a node in a switch for each of its mutants."""
        if isinstance(node, ast.FunctionDef):
            self.functions.append(node.name)
            self.generic_visit(node)
            self.functions.pop()
            return node
        if not self.functions or not isinstance(node, ast.expr | ast.stmt):
            self._plan(node)
            return self.generic_visit(node)
        if isinstance(node, ast.JoinedStr | ast.Assert):  # a message is no check
            return node
        forcings = self.forcings.get(node)
        if forcings is None:
            forcings = self._unplanned(node)
        numbers = [(self._add(kind, node), forced) for kind, forced in forcings]
        first_link = self._add_links(node) if isinstance(node, ast.Compare) else None
        self._plan(node)
        new: Any = self.generic_visit(node)
        if first_link is not None:
            new = _call("compare", first_link, new.left, *new.comparators)
        for number, forced in numbers:
            if isinstance(node, ast.stmt):
                new = ast.If(_call("force", number, True, False), [new], [])
            else:
                new = _call("force", number, new, forced)
        return ast.copy_location(new, node)

    def _plan(self, node: ast.AST) -> None:
        """Decide what is done to the children of `node`."""
        both = [("false", False), ("true", True)]
        match node:
            case ast.If(test=test) | ast.IfExp(test=test) | ast.match_case(guard=test) if test:
                self.forcings[test] = both
                if isinstance(node, ast.If) and len(node.body) == 1 and not node.orelse:
                    self.forcings[node.body[0]] = []  # the same as forcing the condition
            case ast.comprehension():
                self.forcings.update(dict.fromkeys(node.ifs, both))
            case ast.BoolOp() if not _is_default(node):
                dropped = [("drop", isinstance(node.op, ast.And))]
                # In `x and x.name`, the last operand is the value that is wanted.
                is_value = node not in self.forcings and isinstance(node.values[-1], _PLAIN_VALUE)
                self.forcings.update(
                    dict.fromkeys(node.values[: -1 if is_value else None], dropped)
                )
            case ast.UnaryOp(op=ast.Not()):
                self.forcings[node.operand] = []

    def _unplanned(self, node: ast.AST) -> list[tuple[str, bool]]:
        match node:
            case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name("all" | "any")):
                return [("false", False), ("true", True)]
            case ast.Raise() | ast.Delete() | ast.AugAssign():
                return [("remove", False)]
            case ast.Expr(ast.Call() | ast.Yield() | ast.YieldFrom()):
                return [("remove", False)]
            case ast.Assign([ast.Attribute() | ast.Subscript() | ast.Tuple([ast.Attribute(), *_])]):
                return [] if self.functions[-1] == "__init__" else [("remove", False)]
        return []

    def _add_links(self, node: ast.Compare) -> int | None:
        values, links = [node.left, *node.comparators], []
        for op, left, right in zip(node.ops, values, values[1:], strict=False):
            link = ast.copy_location(ast.Compare(left, [op], [right]), node)
            variants = [
                (self._add(kind, part), variant)
                for kind, part, variant in _variants(link, is_chained=len(node.ops) > 1)
            ]
            links.append((RELATIONS[type(op)], variants))
        if not any(variants for _, variants in links):
            return None
        self.switches.links += links
        return len(self.switches.links) - len(links)

    def _add(self, kind: str, node: Any) -> int:
        name = f"{self.file} {self.functions[-1]} {kind}: {ast.unparse(node)[:60].strip()}"
        self.names[name] += 1
        repeat = f" #{self.names[name]}" if self.names[name] > 1 else ""
        self.switches.mutants.append(Mutant(name + repeat, node.lineno))
        return len(self.switches.mutants) - 1


def _variants(link: ast.Compare, is_chained: bool) -> Iterator[tuple[str, ast.AST, Relation]]:
    """A comparison with its boundary shifted, left out of its chain, or blind to one member."""
    op, sides = type(link.ops[0]), (link.comparators[0], link.left)
    relation = RELATIONS[op]
    if op in SHIFTED:
        yield "shift", link, RELATIONS[SHIFTED[op]]
    if is_chained:
        yield "drop", link, lambda a, b: True
    written = next((side for side in sides if isinstance(side, ast.Tuple)), None)
    for index, member in enumerate(written.elts if written else []):

        def less(values: Any, index: int = index) -> tuple[object, ...]:
            return (*values[:index], *values[index + 1 :])

        if op in (ast.Eq, ast.NotEq):
            yield "ignore", member, lambda a, b, less=less: relation(less(a), less(b))
        elif op in (ast.In, ast.NotIn) and written is sides[0]:
            yield "ignore", member, lambda a, b, less=less: relation(a, less(b))


def _is_default(node: ast.BoolOp) -> bool:
    """`x or ""` gives a value its type, and checks nothing."""
    return isinstance(node.op, ast.Or) and isinstance(node.values[-1], ast.Constant)


def _call(method: str, *arguments: Any) -> ast.Call:
    function = ast.Attribute(ast.Name("__switches__", ast.Load()), method, ast.Load())
    nodes = [one if isinstance(one, ast.AST) else ast.Constant(one) for one in arguments]
    return ast.Call(function, nodes, [])


def install(switches: Switches) -> None:
    """Compile the sources with their switches, and have `import` take those."""
    compiled = {}
    for path in sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern)):
        mutator = Mutator(path.relative_to(PACKAGE).as_posix(), switches)
        tree = ast.fix_missing_locations(mutator.visit(ast.parse(path.read_bytes())))
        compiled[str(path)] = compile(tree, path, "exec")

    class Loader(SourceFileLoader):
        def exec_module(self, module: Any) -> None:
            module.__switches__ = switches
            exec(compiled[self.path], vars(module))

    class Finder:
        @staticmethod
        def find_spec(name: str, path: Any, target: Any = None) -> Any:
            spec = PathFinder.find_spec(name, path) if name.startswith("owp_verify.") else None
            if spec is None or spec.origin not in compiled:
                return None
            spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder)
    sys.path.insert(0, str(ROOT))


class Runner:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, switches: Switches, options: argparse.Namespace) -> None:
        self.switches, self.options = switches, options
        self.seconds: dict[pytest.Item, float] = {}
        self.functions = set(map(_function_of, switches.mutants))
        self.paths: dict[pytest.Item, dict[tuple[str, ...], int]] = {}  # hashed, by function
        self.running = ctypes.c_int.from_buffer(mmap.mmap(-1, 4))  # shared with forked processes
        stored = options.results
        self.results = json.loads(stored.read_text()) if stored and stored.exists() else {}

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Run the tests once to learn what they reach, then try each mutant."""
        if session.testsfailed:
            raise session.Interrupted("the tests cannot be collected")
        self._learn([item for item in session.items if OTHER_PROCESS.isdisjoint(item.fixturenames)])
        gc.freeze()
        skipped = equivalents()
        for number, mutant in enumerate(self.switches.mutants):
            killed = _outcome(self.results.get(mutant.name, "not run")) == "killed"
            settled = mutant.name in skipped or (killed and self.options.resume)
            if not settled and any(text in mutant.name for text in self.options.only or [""]):
                self.results[mutant.name] = self._try(number, self._in_order(mutant))
                if self.options.results:
                    self.options.results.write_text(json.dumps(self.results, indent=0))
        return True

    def _learn(self, items: list[pytest.Item]) -> None:
        for item, following in pairwise([*items, None]):
            self.switches.touched[:] = bytes(MOST_MUTANTS)
            start = time.process_time()
            if not _passes(item, following):
                print(f"left out, since it does not pass: {item.nodeid}")
                continue
            self.seconds[item] = time.process_time() - start
            path = self.paths[item] = defaultdict(int)
            for mutant in compress(self.switches.mutants, self.switches.touched[:]):
                mutant.tests.append(item)
                path[_function_of(mutant)] ^= hash(mutant.name)
        print(f"{len(self.seconds)} tests pass in {sum(self.seconds.values()):.0f} s", flush=True)

    def _in_order(self, mutant: Mutant) -> list[pytest.Item]:
        """Order a mutant's tests so that one likely to fail comes early.

        The test that killed it last time is first. Then comes one test for each distinct path
        through its function, then for each path through nearby functions, and then the rest.
        """
        own, killer = _function_of(mutant), self.results.get(mutant.name)
        words = set(re.findall(r"\w+", mutant.name.partition(":")[2]))
        nearby = [(file, name) for file, name in self.functions if file == own[0] or name in words]
        seen, rank = Counter[object](), {}
        for item in sorted(mutant.tests, key=self.seconds.__getitem__):
            paths = self.paths[item]
            path, wider_path = paths[own], tuple(map(paths.get, nearby))
            rank[item] = (item.nodeid != killer, path in seen, seen[wider_path])
            seen.update([path, wider_path])
        return sorted(rank, key=rank.__getitem__)

    def _try(self, number: int, items: list[pytest.Item]) -> str:
        """`survived`, `undecided`, or the test that failed."""
        if not items:
            return "survived"
        if pid := os.fork():
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if code in (1, -signal.SIGPROF, -signal.SIGALRM):
                return items[self.running.value].nodeid
            return "undecided" if code else "survived"
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            # These two end a worker that the mutant leaves behind, busy or waiting.
            resource.setrlimit(resource.RLIMIT_CPU, (int(self.options.seconds) + 10,) * 2)
            os.register_at_fork(after_in_child=lambda: signal.alarm(BLOCKED_SECONDS))
            self.switches.active = number
            for self.running.value, (item, following) in enumerate(pairwise([*items, None])):
                if time.process_time() > self.options.seconds:
                    os._exit(2)
                signal.alarm(BLOCKED_SECONDS)
                signal.setitimer(signal.ITIMER_PROF, 3 + 10 * self.seconds[item])  # endless loops
                if not _passes(item, following):
                    os._exit(1)
            os._exit(0)
        finally:
            os._exit(2)


def _function_of(mutant: Mutant) -> tuple[str, ...]:
    return tuple(mutant.name.split(" ", 2)[:2])


def _outcome(result: str) -> str:
    return result if result in ("survived", "undecided", "not run") else "killed"


def _passes(item: pytest.Item, following: pytest.Item | None) -> bool:
    return all(step.passed for step in runtestprotocol(item, log=False, nextitem=following))


def equivalents() -> set[str]:
    """Return the names of the mutants that `equivalent.txt` excuses."""
    lines = Path(__file__).with_name("equivalent.txt").read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


def report(mutants: list[Mutant], results: dict[str, str]) -> bool:
    """Print what is left to do. True if that is nothing."""
    listed, counts = equivalents(), Counter[str]()
    for mutant in mutants:
        result = _outcome(results.get(mutant.name, "not run"))
        result = "equivalent" if mutant.name in listed else result
        counts[result] += 1
        if result in ("survived", "undecided"):
            print(f"{result}, line {mutant.line}, {len(mutant.tests)} tests: {mutant.name}")
    stale = sorted(listed - {mutant.name for mutant in mutants})
    for name in stale:
        print(f"listed as equivalent, but no such mutant: {name}")
    print(f"{len(mutants)} mutants:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
    return not (counts["survived"] or counts["undecided"] or stale)


def main() -> int:
    """Run the mutants that the options select. Returns 1 if any is left."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tests", nargs="*")
    parser.add_argument("--only", action="append", metavar="TEXT")
    parser.add_argument("--results", type=Path, metavar="FILE")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--seconds", type=float, default=60, help="of processor time for a mutant")
    options = parser.parse_args()
    tests = options.tests or [str(path) for name in TESTS for path in sorted(ROOT.glob(name))]
    sys.dont_write_bytecode = True
    switches = Switches()
    install(switches)
    runner = Runner(switches, options)
    flags = ["-qq", "-s", "--tb=no", "--assert=plain", "--disable-plugin-autoload"]
    flags += ["-pno:cacheprovider", "-pno:logging"]
    if failure := pytest.main([*flags, *tests], plugins=[runner]):
        return failure
    return 0 if report(switches.mutants, runner.results) else 1


if __name__ == "__main__":
    sys.exit(main())
