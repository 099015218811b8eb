"""How learn/'s modules depend on one another. Imports in functions and for types count too."""

import ast
import graphlib
import re
from pathlib import Path

import batchsim.learn

ROOT = Path(batchsim.learn.__file__).parent
# Each imports only from those before it.
ORDER = ("nn", "policy", "rollout", "batches", "train", "ppo", "api", "")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix("__init__").strip("."): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("batchsim.learn."):
                    name = name.removeprefix("batchsim.learn.")
                    yield name if name in MODULES else name.rpartition(".")[0]


IMPORTS = {module: set(imported_by(path)) for module, path in MODULES.items()}


def test_there_is_no_cycle():
    assert "policy.torch_export" in IMPORTS["policy.policy"]  # Which is inside a method.
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(MODULES)


def test_each_part_imports_only_those_before_it():
    def rank(module):
        return ORDER.index(module.partition(".")[0])

    pairs = ((module, other) for module, others in IMPORTS.items() for other in others)
    assert [(module, other) for module, other in pairs if rank(other) > rank(module)] == []


def test_no_module_of_train_uses_a_private_attribute_of_another():
    for path in (ROOT / "train").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        used = {node.attr for node in attributes if re.match("_[a-z]", node.attr)}
        own = {node.attr for node in attributes if ast.unparse(node.value) == "self"}
        own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        assert used <= own | {"_replace"}, path  # A named tuple's is public.
