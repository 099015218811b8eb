"""What a run measured, and its JSON file."""

import dataclasses
import json
import math
import statistics
import typing
from dataclasses import dataclass, field
from typing import Any

from batchsim.support.files import PathLike, atomic_write

OURS = "batchsim"
FORMAT_VERSION = 1

_KIND = "batchsim bench"
_MOST_BYTES = 2**22


@dataclass
class Machine:
    cpu: str
    cores: int
    system: str
    versions: dict[str, str]


@dataclass
class Start:
    """From `make` to the end of the first step, imports apart."""

    task: str
    seconds: float
    compiled: bool
    """False if all machine code came from the cache."""


@dataclass
class Speed:
    task: str
    lanes: int
    simulator: str
    setting: str
    """Of batchsim, the threads asked for; of a peer, the fastest that was tried."""
    samples: list[float]
    """Real transitions a second."""
    threads: int | None = None
    bytes_moved: int | None = None
    ceiling: float | None = None

    def __post_init__(self) -> None:
        if min(self.lanes, *self.samples, self.ceiling or 1) <= 0 or not self.samples:
            raise ValueError("lanes and samples must be positive")

    @property
    def rate(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the range of the samples, as a share of the rate."""
        return (max(self.samples) - min(self.samples)) / 2 / self.rate


@dataclass
class Rollouts:
    task: str
    lanes: int
    rates: dict[str, float]


@dataclass
class Training:
    """One seed's run to a target return."""

    task: str
    target: float
    trainer: str
    seed: int
    seconds: float
    steps: int
    reached: bool


@dataclass
class Throughput:
    """PPO on a fixed piece of work."""

    task: str
    runs: int
    trainer: str
    samples: list[float]
    """Steps a second, of all the runs together."""

    def __post_init__(self) -> None:
        if min(self.runs, *self.samples, 1) <= 0 or not self.samples:
            raise ValueError("runs and samples must be positive")

    @property
    def rate(self) -> float:
        return statistics.median(self.samples)


@dataclass
class Results:
    machine: Machine
    options: dict[str, str]
    """The `repr` of each argument of `make` that was given."""
    starts: list[Start] = field(default_factory=list)
    speeds: list[Speed] = field(default_factory=list)
    rollouts: list[Rollouts] = field(default_factory=list)
    training: list[Training] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    throughputs: list[Throughput] = field(default_factory=list)

    def by_task(self) -> dict[str, list[Speed]]:
        tasks: dict[str, list[Speed]] = {}
        for speed in self.speeds:
            tasks.setdefault(speed.task, []).append(speed)
        return tasks

    def save(self, path: PathLike) -> None:
        content = {"kind": _KIND, "format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        for entry, speed in zip(content["speeds"], self.speeds, strict=True):
            entry["rate"] = speed.rate
        with atomic_write(path) as stream:
            stream.write(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def load_results(path: PathLike) -> Results:
    with open(path, "rb") as stream:
        text = stream.read(_MOST_BYTES + 1)
    try:
        if len(text) > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES:,} bytes")
        content = json.loads(text)
        if content["kind"] != _KIND:
            raise ValueError("it is of another kind")
        if (version := _read(int, content["format_version"])) <= FORMAT_VERSION:
            return _read(Results, {"throughputs": []} | content)  # Earlier files have none.
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} is damaged, or is not from `{_KIND} --json`: {error}") from None
    raise ValueError(
        f"{path} has format {version}, and this batchsim reads up to format {FORMAT_VERSION}: "
        "upgrade batchsim"
    )


def _read(kind: Any, value: Any) -> Any:
    """A JSON value as the annotation `kind`. Keys that `kind` lacks are ignored."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{f.name: _read(f.type, value[f.name]) for f in dataclasses.fields(kind)})
    if origin is list:
        return [_read(inner[0], item) for item in value]
    if origin is dict:
        return {key: _read(inner[1], item) for key, item in value.items()}
    if origin:  # Optional.
        return None if value is None else _read(inner[0], value)
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if kind is float or type(value) is not kind:
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    return value
