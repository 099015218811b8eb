"""All that a run learns of the sizes of its observations and rewards, from update to update."""

import numpy as np

from batchsim.learn.batches.offsets import are_wide, offsets_for
from batchsim.learn.batches.ranges import Ranges
from batchsim.learn.batches.statistics import RunningStatistics
from batchsim.learn.nn.inputs import InputReader, Inputs
from batchsim.learn.nn.normalise import LIMIT, MEAN, VARIANCE, moments_behind
from batchsim.learn.policy import Policy
from batchsim.learn.rollout import Rollout

_LARGE_INPUT = 100  # Unscaled, a larger one would spoil the first update.
_EARLIER_SAMPLES = 200_000  # The scaling of a policy to start from counts for so many.
_EARLIER_GRIDS = 2000  # The same for `Ranges`, which reads few of them.
_NARROWER = 50  # An input that now varies so many times less was in other units.
_NEW, _STARTED, _INHERITED = range(3)


class Scaler:
    """It sets the `reader`'s scaling, and `offsets`. The update itself adds to what is `seen`."""

    def __init__(
        self, inputs: Inputs, reader: InputReader, seen: RunningStatistics, earlier: Policy | None
    ) -> None:
        self._inputs, self._reader, self.seen = inputs, reader, seen
        self._offsets, self._phase = np.zeros(inputs.spaces.numbers), np.full(1, _NEW, float)
        is_shifted = any(are_wide(inputs)) or (earlier is not None and earlier.offsets is not None)
        self.offsets = self._offsets if is_shifted else None
        self._ranges = Ranges(inputs, reader.scaling, self._offsets)

    @property
    def moments(self) -> np.ndarray | None:
        """Those of the observations, if they are to be normalised."""
        return self.seen.observation_moments if self.seen.normalize_observations else None

    def start_from(self, policy: Policy) -> None:
        self._reader.scaling[:], self._phase[0] = policy.scaling, _INHERITED
        self._offsets[:] = 0.0 if policy.offsets is None else policy.offsets
        self.seen.observation_moments[:] = moments_behind(self._reader, _EARLIER_SAMPLES)
        self._ranges.follow_scaling(_EARLIER_GRIDS)

    def before_update(self, rollout: Rollout) -> None:
        """The first actions hardly depend on the inputs, so their scaling may still change."""
        self.seen.scales_first = False
        phase, inputs = self._phase[0], self._inputs
        if phase == _STARTED or self.moments is None or not rollout.valid.any():
            return
        parts, self._phase[0] = self._real_parts(rollout), _STARTED
        observations = inputs.spaces.observation.pack(parts)
        if phase == _NEW and self.offsets is not None:
            self.offsets[:] = offsets_for(inputs, observations)
        numbers = inputs.to_numbers(observations, len(parts[0]), self.offsets)
        if phase == _NEW:
            self._ranges.start(parts)
            self.seen.scales_first = abs(numbers).max(initial=0) > _LARGE_INPUT
        else:
            self._forget_what_does_not_fit(numbers[:, self._reader.places].astype(float))

    def _forget_what_does_not_fit(self, taken: np.ndarray) -> None:
        """Drop the inherited moments of inputs that they would clip away, or shrink to nothing."""
        moments, mean, deviation = (
            self.seen.observation_moments,
            taken.mean((0, 1)),
            taken.std((0, 1)),
        )
        before = np.sqrt(moments[VARIANCE])
        is_unfit = (abs(mean - moments[MEAN]) > LIMIT * before) | (_NARROWER * deviation < before)
        moments[:, is_unfit & (deviation > 0)] = 0.0

    def after_update(self, rollout: Rollout) -> None:
        if self.moments is not None and self._ranges.ranges and rollout.valid.any():
            self._ranges.add(self._real_parts(rollout))

    def _real_parts(self, rollout: Rollout) -> list[np.ndarray]:
        """Each part of the observations, with a row for each decision in a real transition."""
        spec, valid = self._inputs.spaces.observation, rollout.valid.ravel()
        rows = slice(None) if valid.all() else valid
        pairs = zip(spec.unpack(rollout.observations), spec.parts, strict=True)
        return [each.reshape(len(valid), -1)[rows].reshape(-1, part.size) for each, part in pairs]

    def state(self) -> dict[str, list[np.ndarray]]:
        """The arrays that a checkpoint keeps."""
        ranges = [self._phase, *(each.ravel() for each in self._ranges.ranges)]
        return self.seen.state() | {"ranges": ranges, "offsets": [self._offsets]}
