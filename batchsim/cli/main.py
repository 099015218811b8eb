"""The `batchsim` command: picks a subcommand, and turns its errors into one line."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from batchsim._version import __version__
from batchsim.support.checks import suggestion
from batchsim.support.text import printable

# Each has a module of its name beside this one, with add_arguments(parser) and run(args).
COMMANDS = {
    "bench": "measure speed, beside every installed peer",
    "list": "list the built-in tasks",
    "train": "train a policy with PPO",
    "eval": "measure a saved policy's return",
    "render": "save a GIF of a policy playing",
    "export": "save a policy as an ONNX file",
    "prices": "show how price files are understood",
    "backtest": "report on a trading policy beside baselines",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Libraries', for their authors.
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            return _run(words)
    except KeyboardInterrupt as interrupt:
        _report("interrupted", str(interrupt) or "stopped by Ctrl-C")
        return 130
    except BrokenPipeError:  # The reader of our output left; keep the exit flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("BATCHSIM_TRACEBACK"):
            raise
        notes = getattr(error, "__notes__", ()) if isinstance(error, OSError) else ()
        text = ". ".join([str(error) or type(error).__name__, *notes])
        _report("error", text.replace("ith compiled=False", "ith --option compiled=False"))
        return 1


def _run(words: list[str]) -> int:
    parser = _Parser(prog="batchsim", description="Batched reinforcement-learning environments.")
    parser.add_argument("--version", action="version", version=f"batchsim {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in COMMANDS.items()
    }
    if not words or words[0].startswith("-"):
        parser.parse_args(words)
        parser.print_help()
        return 0
    if words[0] not in COMMANDS:
        parser.error(f"unknown command {words[0]!r}. {suggestion(words[0], COMMANDS)}")

    module = importlib.import_module(f"batchsim.cli.{words[0]}")
    command = parsers[words[0]]
    module.add_arguments(command)
    args, unknown = command.parse_known_args(words[1:])
    if unknown:
        hint = suggestion(unknown[0].partition("=")[0], command._option_string_actions)
        command.error(f"unknown argument {unknown[0]!r}. {hint}")
    return int(module.run(args) or 0)


def _report(level: str, message: object) -> None:
    print(f"batchsim: {level}: {printable(' '.join(str(message).split()))}", file=sys.stderr)
