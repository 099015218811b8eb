"""Checking, before any work, that a command can save its files and will lose none by it."""

from collections.abc import Iterable
from pathlib import Path

from batchsim.learn.ppo.saving import check_writable

_NEVER_PRICES = (".npz", ".png", ".svg", ".pdf")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """An input is a file, or a folder of prices. None stands for a flag that was not given."""
    taken = {Path(name).resolve() for name in inputs if name}
    for path in filter(None, outputs):
        check_writable(path)
        target = path.resolve()
        if target in taken:
            raise ValueError(f"{path} is named twice, and saving would overwrite it")
        in_prices = taken & {target.parent, path.parent.resolve()}
        if in_prices and path.suffix.lower() not in _NEVER_PRICES:
            raise ValueError(f"{path} would be read as prices next time; save it elsewhere")
        taken.add(target)
