"""`batchsim export`: save a policy as an ONNX file."""

import argparse
from pathlib import Path

from batchsim.cli.outputs import check_outputs
from batchsim.learn.policy import load_policy
from batchsim.support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", type=Path, help="a policy or a checkpoint saved by `batchsim train`")
    add("--out", type=Path, metavar="FILE", help="default: the policy's name, ending in .onnx")


def run(args: argparse.Namespace) -> None:
    policy = load_policy(args.policy)
    out = args.out or args.policy.with_suffix(".onnx")
    check_outputs([out], [args.policy])
    if out.suffix.lower() != ".onnx":
        raise ValueError(f"--out must end in .onnx, not {out.name!r}; to_torch() is in Python")
    policy.to_onnx(out)
    print(f"saved {printable(out)}")
