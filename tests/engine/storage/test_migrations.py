"""Older snapshots in a later engine, and in a task that has gained fields."""

import numpy as np
import pytest
from engine.toys import Walk
from stepping import assert_identical, play, random_actions

import batchsim
from batchsim.engine.storage import migrations


def started(task=Walk, **options):
    env = batchsim.make(task, 3, compiled=False, **options)
    env.reset(seed=0)
    play(env, random_actions(env, 2))
    return env


def renaming(old, new):
    def migrate(arrays, task):
        return {new if key == old else key: array for key, array in arrays.items()}

    return migrate


@pytest.mark.parametrize(
    ("version", "name"), [(1, "lane.age"), (2, "lane.steps"), (3, "lane.elapsed")]
)
def test_a_file_takes_the_migrations_from_its_format_on(monkeypatch, tmp_path, version, name):
    steps = [renaming("lane.age", "lane.steps"), renaming("lane.steps", "lane.elapsed")]
    env, path = started(), tmp_path / "lanes.npz"
    monkeypatch.setattr(migrations, "MIGRATIONS", steps[: version - 1])
    snapshot = env.snapshot()
    arrays = renaming("lane.elapsed", name)(snapshot.arrays, env.task)
    batchsim.Snapshot(snapshot.meta, arrays).save(path)

    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    batchsim.load_snapshot(path).save(path)  # Saved again, it is still of its own format.
    later = batchsim.make(Walk, 3, compiled=False)
    later.restore(batchsim.load_snapshot(path))
    assert_identical(later.snapshot().arrays, env.snapshot().arrays)
    assert later.snapshot().meta["format"] == 3


def test_a_later_format_is_refused_also_within_another_file(monkeypatch):
    env = started()
    with monkeypatch.context() as later:
        later.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, renaming("", "")])
        snapshot = env.snapshot()
    with pytest.raises(ValueError, match=rf"format {snapshot.format}.*upgrade batchsim"):
        env.restore(snapshot)


def test_only_an_added_field_may_be_missing():
    class Later(Walk):
        name = "Walk"

        class State(Walk.State):
            trail = np.ones(2)

        class Params(Walk.Params):
            slope: float = 0.5

    old = started().snapshot()
    with pytest.raises(ValueError, match=r"differ in the field 'params.slope'"):
        started(Later).restore(old)
    Later.added_fields = ("trail", "slope")
    env = started(Later, slope=2)
    env.set_attr("trail", 7)
    env.restore(old)
    assert (env.get_attr("slope").tolist(), env.get_attr("trail").tolist()) == (
        [0.5] * 3,
        [[1, 1]] * 3,
    )
