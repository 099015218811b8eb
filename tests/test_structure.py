"""How the packages depend on one another. docs/design.md gives the reasons."""

import ast
import collections
import functools
import re
from pathlib import Path

import pytest

import batchsim
from batchsim.tasks import TASKS

SOURCE = Path(batchsim.__file__).parent
PATHS = [path.relative_to(SOURCE) for path in sorted(SOURCE.glob("*/**/*.py"))]
MOST_FILES = 18
# A layer imports only from those after it. Backtests lie in trading's folder, but need learning.
ORDER = (
    *("cli", "bench", "interop", "trading.backtesting", "checking", "learn", "tasks", "trading"),
    *("engine", "compiler", "support"),
)
COMPILER_INTERNALS = ("numba.core", "numba.np", "numba.cpython", "llvmlite")
# What every NamedTuple has.
NOT_PRIVATE = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
# Every task nests its own.
FIELD_CLASSES = {"State", "Params", "Tables", "Options", "Info"}
# Also as parts of a name. A linker has a "symbol" too, and things are kept up to "date".
TRADING_WORDS = re.compile(
    r"(?<![a-z])(symbols|symbol_mask|prices?|dates|scenarios?|trade[sd]?|trading|portfolios?"
    r"|markets?|tickers?|backtests?)(?![a-z])"
)


@functools.cache
def nodes_of(path):
    return list(ast.walk(ast.parse((SOURCE / path).read_bytes())))


def layer_of(dotted):
    """Of a name within batchsim, such as "engine.env"."""
    return next((layer for layer in ORDER if f"{dotted}.".startswith(f"{layer}.")), dotted)


def each_node(*kinds):
    """(package, "file:line", node)"""
    for path in PATHS:
        for node in nodes_of(path):
            if isinstance(node, kinds):
                yield layer_of(".".join(path.parts)), f"{path.as_posix()}:{node.lineno}", node


def each_import():
    """(package, "file:line", the dotted name of what is imported)"""
    for package, place, node in each_node(ast.Import, ast.ImportFrom):
        prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
        yield from ((package, place, prefix + alias.name) for alias in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_imports_point_one_way():
    assert {layer_of(".".join(path.parts)) for path in PATHS} == set(ORDER)
    wrong = []
    for package, place, name in each_import():
        top, _, inner = name.partition(".")
        allowed = (*ORDER[ORDER.index(package) :], "_version.__version__")
        if not top or (top == "batchsim" and layer_of(inner) not in allowed):
            wrong.append(f"{place} imports {name}")
    assert wrong == []


def test_the_compilers_library_does_not_import_the_interpreter():
    """The interpreter imports the library, which reaches it through `trace()`."""
    parts = ("attributes", "calls", "construction", "frames", "generators", "opcodes", "recursion")
    interpreter = tuple(f"batchsim.compiler.frontend.{part}" for part in parts)
    wrong = [
        f"{place} imports {name}"
        for _, place, name in each_import()
        if place.startswith("compiler/lib/") and name.startswith(interpreter)
    ]
    assert wrong == []


def test_only_the_compiler_knows_numbas_and_llvms_internals():
    wrong = [
        f"{place} imports {name}"
        for package, place, name in each_import()
        if package != "compiler" and name.startswith(COMPILER_INTERNALS)
    ]
    assert wrong == []


def test_one_module_writes_llvms_text():
    builders = [place for _, place, name in each_import() if name.startswith("llvmlite.ir")]
    assert builders == []
    texts = [path for path in PATHS if "getelementptr" in (SOURCE / path).read_text("utf-8")]
    assert texts == [Path("compiler/backend/llvm.py")]


def test_a_folder_can_be_taken_in_at_a_glance():
    sizes = collections.Counter(path.parent.as_posix() for path in PATHS)
    assert {folder: size for folder, size in sizes.items() if size > MOST_FILES} == {}


def test_the_engine_and_learning_name_no_task():
    families = {re.match(r"[A-Za-z]+", task)[0] for task in TASKS}
    pattern = re.compile("|".join([*families, "trading"]))
    wrong = [
        f"{path.as_posix()} names {name}"
        for path in PATHS
        if path.parts[0] in ("engine", "learn")
        for name in set(pattern.findall((SOURCE / path).read_text(encoding="utf-8")))
    ]
    assert wrong == []


@pytest.mark.parametrize("package", ["engine", "learn"])
def test_the_core_uses_none_of_tradings_words(package):
    wrong = [
        f"{path.as_posix()} has {word}"
        for path in PATHS
        if path.parts[0] == package
        for word in set(TRADING_WORDS.findall((SOURCE / path).read_text(encoding="utf-8").lower()))
    ]
    assert wrong == []


def test_no_two_classes_share_a_name():
    nested = {id(member) for *_, node in each_node(ast.ClassDef) for member in node.body}
    places = collections.defaultdict(list)
    for _, place, node in each_node(ast.ClassDef):
        if not (id(node) in nested and node.name in FIELD_CLASSES):
            places[node.name.lstrip("_")].append(place)
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_no_package_reads_anothers_private_names():
    defined = collections.defaultdict(set)
    for package, _, node in each_node(ast.ClassDef):
        for member in node.body:
            target = getattr(member, "target", None) or getattr(member, "targets", [member])[0]
            defined[getattr(target, "name", None) or getattr(target, "id", None)].add(package)
    reads = []
    for package, place, node in each_node(ast.Attribute):
        if isinstance(node.value, ast.Name) and node.value.id in ("self", "cls"):
            defined[node.attr].add(package)
        elif is_private(node.attr) and node.attr not in NOT_PRIVATE:
            reads.append((package, place, node.attr))

    # Any other name belongs to a library.
    wrong = [
        f"{place} reads {name}"
        for package, place, name in reads
        if package not in defined[name] and defined[name] & {*ORDER[ORDER.index(package) :]}
    ]
    for package, place, name in each_import():
        top, _, inner = name.partition(".")
        is_others = top == "batchsim" and layer_of(inner) != package
        if is_others and any(map(is_private, inner.split(".")[1:])):
            wrong.append(f"{place} imports {name}")
    assert wrong == []
