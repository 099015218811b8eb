import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple, flatten
from gymnasium.vector.utils import batch_space, iterate

from batchsim.engine.storage.observations import ObservationSpec

LEAVES = [
    Box(-1, 1, (3,)),
    Box(0, 255, (2, 4, 3), np.uint8),
    Box(0, 1, (2, 2), np.bool_),
    Box(-5, 5, (), np.float64),
    Discrete(5, start=-2),
    MultiDiscrete([2, 3], start=[1, -1]),
    MultiBinary((2, 2)),
]
SPACES = [*LEAVES, Dict([(name, leaf) for name, leaf in zip("zyxwvut", LEAVES, strict=True)])]

SPACES += [Tuple(LEAVES), Dict(a=SPACES[-1])]


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("depth", [1, 3])
def test_flat_view_is_gymnasiums(space, depth):
    spec = ObservationSpec(space).stacked(depth)
    batched = batch_space(spec.space, 6)
    batched.seed(0)
    batch = batched.sample()
    expected = [flatten(spec.space, each) for each in iterate(batched, batch)]
    np.testing.assert_array_equal(spec.flat(batch), np.float32(expected))
    assert spec.flat(spec.map(lambda each: each[0], batch)).shape == (spec.flat_size,)
    assert spec.leading_shape(spec.zeros(4, 2)) == (4, 2)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_json_keeps_the_parts(space):
    spec = ObservationSpec(space)
    assert ObservationSpec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
    assert spec != spec.stacked(2)


@pytest.mark.parametrize(
    "space", [Text(3), Tuple([Text(3)]), Dict(), Dict(a=Dict()), Box(0, 1, (0,)), None], ids=str
)
def test_other_spaces_are_refused(space):
    with pytest.raises(TypeError, match="observation_space must be"):
        ObservationSpec(space)


@pytest.mark.parametrize("bad", [3, -3, 0.5, np.nan])
def test_a_choice_outside_its_space_has_no_flat_view(bad):
    with pytest.raises(ValueError, match=r"row 1: observation is .* allows -2 to 2"):
        ObservationSpec(Discrete(5, start=-2)).flat([0, bad])
