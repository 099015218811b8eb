"""Making and saving Matplotlib figures, with no display and no global state."""

import io
from functools import partial
from pathlib import Path
from typing import Any

from batchsim.support.checks import choice
from batchsim.support.extras import require
from batchsim.support.files import PathLike, atomic_write
from batchsim.support.text import printable


def check_plot(path: PathLike | None) -> None:
    """Refuse, before any work is done, a plot that could not be saved under this name."""
    if path is not None:
        choice("plot file ending", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    require("matplotlib.figure", "plot", "Plotting")


def new_figure(path: PathLike | None, size: tuple[float, float]) -> Any:
    """An empty figure of `size` inches, for `save_figure` to write to `path`."""
    check_plot(path)
    from matplotlib.figure import Figure

    figure: Any = Figure(figsize=size, layout="constrained")
    figure._repr_png_ = partial(_png, figure)  # So that a notebook shows it without pyplot.
    return figure


def _png(figure: Any) -> bytes:
    figure.savefig(stream := io.BytesIO(), format="png")
    return stream.getvalue()


def save_figure(figure: Any, path: PathLike | None) -> Any:
    """Write `figure`, unless `path` is None, and return it."""
    if path is not None:
        with atomic_write(path) as stream:
            figure.savefig(stream, format=Path(path).suffix.lower()[1:], dpi=120)
    return figure


def literal(text: str) -> str:
    """`text` as a label that Matplotlib does not read as a formula."""
    return printable(text).replace("$", r"\$")
