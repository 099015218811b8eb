"""What programs may rely on: names, arguments, flags and tasks. At each release, record it:

python scripts/surface.py > tests/released.json
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import batchsim
from batchsim.cli.main import COMMANDS
from batchsim.learn.ppo import PPOSettings
from batchsim.tasks import TASKS, find_task
from batchsim.tasks.notes import NOTE_DEFAULTS

ROOT = Path(batchsim.__file__).parents[1]
MODULES = ("batchsim", "batchsim.trading", "batchsim.interop.ray")
# Classes that a caller is handed and never imports, each with the package that holds it.
RETURNED = {
    "Evaluation": "learn",
    "Policy": "learn",
    "Report": "trading.backtesting",
    "Rollout": "learn",
    "Run": "learn",
    "Trial": "learn",
    "Trials": "learn",
}

_ASSIGNED = r"\bself\.(\w+)(?=(?:, [\w.]+)*(?::[^=\n]+)? = )"


def public_objects():
    """{name: function or class}. Only those that can be imported have a module in their name."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    found |= {name: _class_in(package, name) for name, package in RETURNED.items()}
    return {name: value for name, value in found.items() if callable(value)}


def surface():
    """{what: its arguments or words, in order}."""
    found = {"train_ppo settings": [f"*{name}=" for name in PPOSettings.names()]}
    found |= {f"Policy.{name}": [] for name in NOTE_DEFAULTS}
    for name, value in public_objects().items():
        is_called = name.startswith("batchsim.") and value is not batchsim.BatchEnv
        found[name] = _arguments(value) if is_called else []
        for member in _members(value) if inspect.isclass(value) else ():
            method = getattr(value, member, None)
            is_method = inspect.isfunction(method) or inspect.ismethod(method)
            found[f"{name}.{member}"] = _arguments(method) if is_method else []
    for name in TASKS:
        task = find_task(name)
        found[name] = [f"*{each.lstrip('*')}" for each in _arguments(task) if "**" not in each]
        found |= {f"batchsim.BatchEnv.{each}": [] for each in task().env_attributes()}
        for group in ("State", "Params", "Options", "Info"):
            found |= {f"{name} {group}.{field}": [] for field in _members(getattr(task, group))}
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"batchsim.cli.{command}").add_arguments(parser)
        actions = sorted(parser._actions, key=lambda action: bool(action.option_strings))
        found[f"batchsim {command}"] = [word for action in actions for word in _words(action)]
    return found


def manual_words():
    """Those in the manual's code. Of a class's members, only the ones among them are promised."""
    pages = (page for page in (ROOT / "docs").glob("*.md") if page.name != "api.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    return {*re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`", text, re.S))), "__call__"}


def documented(found):
    words = manual_words()
    whole = public_objects()
    return {
        name: arguments
        for name, arguments in found.items()
        if name.rpartition(".")[0] not in whole or name.rpartition(".")[2] in words
    }


def _class_in(package, name):
    root = importlib.import_module(f"batchsim.{package}")
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        path = Path(module.module_finder.find_spec(module.name).origin)
        if re.search(rf"^class {name}\b", path.read_text(encoding="utf-8"), re.M):
            return getattr(importlib.import_module(module.name), name)
    raise LookupError(f"batchsim.{package} has no class {name}")


def _members(kind):
    """With the attributes that its methods set on an instance."""
    names = set()
    for base in kind.__mro__:
        if base.__module__.startswith("batchsim"):
            names |= {*vars(base), *inspect.get_annotations(base)}
            names |= set(re.findall(_ASSIGNED, inspect.getsource(base)))
    return sorted(name for name in names if not name.startswith("_") or name == "__call__")


def _arguments(function):
    """`*` marks one that must be named, `/` one that cannot, and `=` one that may be left out."""
    marks = {
        "KEYWORD_ONLY": "*",
        "POSITIONAL_ONLY": "/",
        "VAR_POSITIONAL": "**",
        "VAR_KEYWORD": "**",
    }
    return [
        marks.get(each.kind.name, "") + each.name + "=" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def _words(action):
    optional = "=" * (not action.required or action.nargs == "*")
    return [f"*{flag}{optional}" for flag in action.option_strings] or [action.dest + optional]


if __name__ == "__main__":
    entries = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in documented(surface()).items())
    print("{\n " + ",\n ".join(entries) + "\n}")
