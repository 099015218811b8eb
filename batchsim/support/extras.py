"""Importing optional packages."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or say which extra brings it. `purpose` starts the sentence."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). {how_to_install(extra)}"
        ) from error


def how_to_install(extra: str) -> str:
    return (
        f'Install batchsim again with its extra: pip install ".[{extra}]" in a clone, '
        f'or else "batchsim[{extra}] @ URL", with the URL of the repository or wheel'
    )
