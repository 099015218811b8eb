"""Running a task's file, which may import its neighbours, apart from every other such file."""

import importlib.util
import pkgutil
import site
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

_one_at_a_time = threading.RLock()


def run_file(path: Path) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(f"_task_file_{path.stem}", path.resolve())
    module = importlib.util.module_from_spec(spec)
    with _one_at_a_time, _imports_from(path.resolve().parent):
        # Listed only while it runs, so that its classes are pickled whole, not by name.
        sys.modules[spec.name] = module
        try:
            # From the source: Python's bytecode cache misses an edit within the same second.
            exec(compile(path.read_bytes(), spec.origin, "exec", dont_inherit=True), vars(module))
        finally:
            sys.modules.pop(spec.name, None)
    return module


@contextmanager
def _imports_from(folder: Path) -> Iterator[None]:
    """Within this, `import config` gives the folder's own. Afterwards it gives what it did."""
    own = {each.name for each in pkgutil.iter_modules([str(folder)])} - {"batchsim", "__main__"}
    installed = {
        Path(each).resolve() for each in (*site.getsitepackages(), site.getusersitepackages())
    }
    others = own - sys.stdlib_module_names
    hidden = _unlist({name for name in others if _found_in(name) not in {None, folder, *installed}})
    loaded, is_searched = set(sys.modules), folder in _search_path()
    sys.path.insert(0, str(folder))
    searched = _search_path()
    try:
        yield
    finally:
        # Forget the modules that came from this folder, or from any that the file put on sys.path.
        # Those from folders that the program already searched stay loaded.
        added = {*(_search_path() - searched), *([] if is_searched else [folder])} - installed
        new = {name for name in set(sys.modules) - loaded if "." not in name}
        _unlist({name for name in new if name in hidden or _found_in(name) in added})
        sys.modules.update(hidden)
        sys.path.remove(str(folder))


def _search_path() -> Counter[Path]:
    return Counter(Path(entry).resolve() for entry in sys.path)


def _found_in(name: str) -> Path | None:
    """The folder of the search path in which a loaded top-level module was found."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    places = spec and (spec.submodule_search_locations or (spec.has_location and [spec.origin]))
    return Path(next(iter(places))).parent.resolve() if places else None


def _unlist(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
