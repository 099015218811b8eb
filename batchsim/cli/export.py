"""`batchsim export`: save a policy as an ONNX file."""

import argparse
from pathlib import Path

from batchsim.cli.options import add_ignore, as_asked
from batchsim.cli.outputs import check_outputs, default_kept
from batchsim.learn.policy import load_policy
from batchsim.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", type=Path, help="a policy or a checkpoint saved by `batchsim train`")
    add("--out", type=Path, metavar="FILE", help="default: the policy's name, ending in .onnx")
    add("--probabilities", action="store_true", help="also give those of discrete actions")
    add_ignore(parser)


def run(args: argparse.Namespace) -> None:
    policy = as_asked(load_policy(args.policy), args)
    out = args.out or args.policy.with_suffix(".onnx")
    check_outputs([out], [args.policy])
    if out.suffix.lower() != ".onnx":
        raise ValueError(f"--out must end in .onnx, not {out.name!r}; to_torch() is in Python")
    with default_kept(out, is_default=args.out is None) as path:
        policy.to_onnx(path, args.probabilities)
    print(f"saved {printable(out)}")
