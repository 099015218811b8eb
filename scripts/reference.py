"""Writes docs/api.md from the docstrings: python scripts/reference.py

Signatures are taken from the source, so the page is the same under every Python.
"""

import ast
import inspect
import itertools
import re
import textwrap

from surface import ROOT, manual_words, public_objects

PAGE = ROOT / "docs" / "api.md"
_WIDTH = 100
_INTRODUCTION = """\
# API reference

Made from the docstrings by `python scripts/reference.py`. Shapes use B for lanes, T for steps and A
for agents; [Environments](envs.md) defines the main terms. A class with no module in its name is
returned by a function here, and is not imported.
"""


def page():
    objects = {}
    for name, value in public_objects().items():
        if value not in objects.values():
            objects[name] = value
    links = ", ".join(
        f"[`{name.removeprefix('batchsim.')}`](#{name.replace('.', '').lower()})"
        for name in objects
    )
    blocks, words = [_INTRODUCTION.strip(), links], manual_words()
    for name, value in objects.items():
        shown = None if name.startswith("batchsim.") else words
        blocks += [
            f"## {name}",
            *(_class(value, shown) if inspect.isclass(value) else _function(value)),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _node(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _function(function):
    return [_code(_signature(_node(function))), _prose(inspect.getdoc(function))]


def _class(kind, shown):
    """With the members that are not marked as internal; if `shown` is given, only those in it."""
    nodes = [_node(base) for base in kind.__mro__ if base.__module__.startswith("batchsim")]
    summary, members = _prose(ast.get_docstring(nodes[0])), {}
    listed = ", ".join(re.findall(r"^- `([\w, ]+)`:", summary, re.M)).split(", ")
    for node in nodes:
        for name, heading, text in _members(node):
            is_public = not name.startswith("_") and not (text or "").startswith("Internal")
            is_news = (text or name not in listed) and (shown is None or name in shown)
            if name == "__call__" or (is_public and is_news):
                members.setdefault(name, (heading, text))
    items = [
        f"- `{heading}`" + (f": {textwrap.indent(_prose(text), '  ').strip()}" if text else "")
        for heading, text in members.values()
    ]
    return [summary, "\n".join(items)]


def _members(node):
    """(name, heading, docstring) of each method, property, field and nested class."""
    for each, following in itertools.pairwise([*node.body, None]):
        if isinstance(each, ast.ClassDef):
            yield each.name, f"class {each.name}", ast.get_docstring(each)
        elif isinstance(each, ast.FunctionDef):
            is_property = any("property" in ast.unparse(mark) for mark in each.decorator_list)
            heading = f"{each.name}: {ast.unparse(each.returns)}"
            yield each.name, heading if is_property else _signature(each), ast.get_docstring(each)
        elif isinstance(each, ast.AnnAssign):
            text = following.value.value if isinstance(following, ast.Expr) else ""
            field = re.sub(r" = field\(.*", "", ast.unparse(each))
            yield each.target.id, field, inspect.cleandoc(text)


def _signature(node):
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))
    return f"{node.name}({arguments}) -> {ast.unparse(node.returns)}"


def _code(signature):
    whole_arguments = re.sub(r"(?<!,) | (?![*/]|\w+:)", "\0", signature)
    lines = textwrap.wrap(whole_arguments, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return "```text\n" + "\n".join(lines).replace("\0", " ") + "\n```"


def _prose(docstring):
    """Less any internal paragraph. Lines that each begin `name: ` are a list of fields."""
    text = re.sub(r"\n\nInternal:.*(\n.+)*", "", docstring or "")
    text = re.sub(r"\bdocs/(\w+\.md)", r"[\1](\1)", text)
    summary, _, fields = text.partition("Attributes:\n")
    text = summary + textwrap.dedent(fields)
    return re.sub(r"^([a-z_]+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
