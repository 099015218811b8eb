"""The overloads for optional libraries. Each module is imported once its library has been."""

import sys
from importlib import import_module

# By the library's module: the module within `lib` that has its overloads.
_WAITING = {
    "pandas": "pandas.conversions",
    "pygame.display": "pygame.window",
    "pygame.math": "pygame.vectors",
    "pygame.rect": "pygame.rectangles",
    "scipy.integrate": "scipy.integration",
    "scipy.interpolate": "scipy.interpolation",
    "scipy.linalg": "scipy.matrices",
    "scipy.ndimage": "scipy.filters",
    "scipy.signal": "scipy.convolution",
    "scipy.spatial": "scipy.distances",
    "scipy.spatial.transform": "scipy.rotations",
    "scipy.special": "scipy.special",
}


def when_imported(library: str, module: str) -> None:
    _WAITING[library] = module


def load(package: str = "") -> bool:
    """Register all that is now due, or only that for one package. Gives whether there was any."""
    waiting = (name for name in _WAITING if package in ("", name.partition(".")[0]))
    due = [_WAITING.pop(name) for name in list(waiting) if name in sys.modules]
    if due:
        import_module("batchsim.compiler.pipeline")  # The rest of the library comes first.
    for module in due:
        import_module(f"{__package__}.{module}")
    return bool(due)
