"""The overloads for optional libraries. Each module is imported once its library has been."""

import sys
from importlib import import_module

# By the library's module: the module within `lib` that has its overloads.
_WAITING: dict[str, str] = {}


def when_imported(library: str, module: str) -> None:
    _WAITING[library] = module


def load() -> bool:
    """Register all that is now due. Gives whether there was any."""
    due = [_WAITING.pop(library) for library in list(_WAITING) if library in sys.modules]
    for module in due:
        import_module(f"{__package__}.{module}")
    return bool(due)
