"""Values nested in dicts and tuples, as those of Gymnasium's Dict and Tuple spaces are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

Path = tuple[Any, ...]
"""The way from the root to a leaf: a string for each dict, and an index for each tuple."""


def subscripts(path: Path) -> str:
    """As Python writes it: "['arm'][0]"."""
    return "".join(f"[{step!r}]" for step in path)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each item in `value` that is no dict or tuple, with its path."""
    if isinstance(value, Mapping | tuple):
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, (*path, step))
    else:
        yield path, value


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` of each leaf in the leaf's place."""
    if isinstance(value, Mapping):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple([mapped(function, item) for item in value])
    return function(value)


def branches(paths: Iterable[Path]) -> dict[Path, list[Any]]:
    """The keys or indices of each dict and tuple on these paths, outer ones first."""
    found: dict[Path, dict[Any, None]] = {}
    for path in paths:
        for depth, step in enumerate(path):
            found.setdefault(path[:depth], {})[step] = None
    return {path: list(steps) for path, steps in found.items()}


def packer(places: Mapping[Path, int]) -> Callable[[Sequence[Any]], Any]:
    """`pack(items)`, which nests the items at these `places` by their paths."""
    steps = branches(places)

    def packer_at(path: Path) -> Callable[[Sequence[Any]], Any]:
        if path in places:
            return itemgetter(places[path])
        inner = {step: packer_at((*path, step)) for step in steps[path]}
        if isinstance(steps[path][0], str):
            return dict_packer(inner)
        return lambda items: tuple([pack(items) for pack in inner.values()])

    return packer_at(())


def dict_packer(packers: Mapping[Any, Callable[[Any], Any]]) -> Callable[[Any], dict[Any, Any]]:
    """`pack(items)`, which gives a dict of what each of `packers` makes of the items."""
    pairs = list(packers.items())

    def pack(items: Any) -> dict[Any, Any]:
        packed = {}
        for key, pack_one in pairs:  # Before Python 3.12, a comprehension is slower.
            packed[key] = pack_one(items)
        return packed

    return pack


class Nesting:
    """Where the leaves of a value lie. A value that is itself a leaf has the one path ()."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = tuple(paths)
        self.branches = branches(self.paths)
        self.is_nested = bool(self.branches)
        self.pack = packer({path: place for place, path in enumerate(self.paths)})
        """The value that has these leaves."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Nesting, (self.paths,)

    def unpack(self, value: Any, name: str) -> tuple[Any, ...]:
        """The leaves of `value`, which messages call `name`. A list may stand for a tuple."""
        if not self.is_nested:
            return (value,)
        found = {(): value}
        for path, steps in self.branches.items():
            _check_branch(found[path], steps, name, path)
            for step in steps:
                found[(*path, step)] = found[path][step]
        return tuple([found[path] for path in self.paths])

    def fits(self, value: Any) -> bool:
        """Whether this is nested, and `value` is nested in the same way."""
        try:
            return self.is_nested and bool(self.unpack(value, ""))
        except (TypeError, ValueError):
            return False

    def names(self) -> list[str | None]:
        """A different name for each leaf: its path with dots between the steps, or else None."""
        names: list[str | None] = []
        for path in self.paths:
            name = ".".join(map(str, path)) if path else None
            while name in names:
                name = f"{name}_"
            names.append(name)
        return names


def _check_branch(branch: Any, steps: list[Any], name: str, path: Path) -> None:
    is_dict = isinstance(steps[0], str)
    if not isinstance(branch, Mapping if is_dict else tuple | list):
        kind = f"a dict with the keys {steps}" if is_dict else f"a tuple of {len(steps)}"
        raise TypeError(f"{name}{subscripts(path)} must be {kind}, not {type(branch).__name__}")
    if is_dict and set(branch) != set(steps):
        raise ValueError(f"{name}{subscripts(path)} must have the keys {steps}, not {list(branch)}")
    if len(branch) != len(steps):
        raise ValueError(
            f"{name}{subscripts(path)} must have {len(steps)} items, not {len(branch)}"
        )
