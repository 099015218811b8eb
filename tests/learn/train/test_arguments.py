"""Names that PPO and a task share, and messages that blame only what the caller gave."""

import pytest
from learn.toys import Clock

import batchsim
from batchsim.learn.ppo import PPO
from batchsim.learn.train.plan import make_plan
from batchsim.learn.train.run import state_of


class Arrivals(Clock):
    ppo_preset = {"num_envs": 2, "total_steps": 1, "hidden": (2,)}

    class Params(Clock.Params):
        lam: float = 5.0

    def __init__(self, network="ring", target_return=0):
        self.network = network


def lams(run):
    return run.settings.lam, state_of(run).env.get_attr("lam")[0]


@pytest.mark.parametrize("given", [{"lam": 0.5}, {"network": "star"}, {"target_return": 3}])
def test_a_shared_name_is_refused_with_both_ways_to_give_it(given):
    (name,) = given
    advice = rf"{name} is a name of both.*task_options={{'{name}': \.\.\.}}.*task_options={{}}"
    with pytest.raises(TypeError, match=advice):
        batchsim.train_ppo(Arrivals, **given)
    with pytest.raises(TypeError, match=advice):
        batchsim.sweep(Arrivals, [0], {name: [given[name]]}, progress=False)


def test_it_is_refused_beside_other_task_options_and_in_a_base_s_constructor():
    class Derived(Arrivals):
        def __init__(self, **options):
            super().__init__(**options)

    for task, given in (
        (Arrivals, {"lam": 0.5, "task_options": {"network": "star"}}),
        (Derived, {"network": "mlp"}),
    ):
        with pytest.raises(TypeError, match="is a name of both"):
            batchsim.train_ppo(task, **given)


@pytest.mark.filterwarnings("error")
def test_with_task_options_each_can_be_given():
    assert lams(batchsim.train_ppo(Arrivals, lam=0.5, task_options={})) == (0.5, 5)
    both = batchsim.train_ppo(Arrivals, lam=0.5, task_options={"lam": 3})
    assert lams(both) == lams(batchsim.train_ppo(Arrivals, resume=both)) == (0.5, 3)
    assert batchsim.train_ppo(Arrivals, target_return=3, task_options={}).reached
    named = batchsim.train_ppo(Arrivals, task_options={"network": "star"})
    assert (state_of(named).env.task.network, named.settings.network) == ("star", "mlp")


@pytest.mark.filterwarnings("error")
def test_a_sweep_s_seeds_are_never_the_task_s():
    class Seeded(Arrivals):
        def __init__(self, seed=7):
            assert seed == 7

    assert [trial.seed for trial in batchsim.sweep(Seeded, [1, 2], progress=False)] == [1, 2]


def test_resuming_with_another_task_says_so():
    run = batchsim.train_ppo("Pendulum-v1", total_steps=1, g=9.0, rescale_action=(0, 1))
    plain = batchsim.train_ppo("Pendulum-v1", total_steps=1, rescale_action=(0, 1))
    for saved in (run, plain):
        for task in ("CartPole-v1", batchsim.make("CartPole-v1", 3)):
            with pytest.raises(ValueError, match=r"trained on Pendulum-v1, not on CartPole-v1$"):
                batchsim.train_ppo(task, resume=saved)
    with pytest.raises(ValueError, match="env has 3 lanes, and the run to resume had 96"):
        batchsim.train_ppo(batchsim.make("Pendulum-v1", 3), resume=plain)


def test_an_option_that_the_task_has_since_lost():
    run = batchsim.train_ppo(Arrivals, task_options={"lam": 3})
    with pytest.raises(ValueError, match="made with lam=3, which Arrivals no longer takes"):
        batchsim.train_ppo(type("Arrivals", (Clock,), {}), resume=run)


def test_what_training_or_a_preset_adds_is_owned_up_to():
    class Padded(Clock):
        @classmethod
        def training_options(cls, options):
            return {"frame_stack": 0, **options}

    with pytest.raises(ValueError, match=r"\(training has frame_stack=0\)"):
        batchsim.train_ppo(Padded)
    with pytest.raises(ValueError, match=r"Odd\.ppo_preset: unknown setting 'gama'"):
        batchsim.train_ppo(type("Odd", (Clock,), {"ppo_preset": {"gama": 1}}))


def test_a_constructor_may_replace_the_preset():
    class Sized(Clock):
        def __init__(self, size=1):
            self.ppo_preset = {"num_envs": size, "total_steps": 5, "rollout_steps": 3}

    assert batchsim.train_ppo(Sized, size=4).history["steps"].tolist() == [12]


def test_an_option_named_lanes_is_like_any_other():
    built = []

    class Road(Arrivals):
        def __init__(self, lanes=3):
            built.append(lanes)

    plan = make_plan(PPO, Road, {"lanes": 4})
    assert (plan.settings, built) == (make_plan(PPO, Arrivals, {}).settings, [4])
    assert plan.envs.spare(5, None).num_envs == 5
    with pytest.raises(ValueError, match=r"lam.*\b2\b"):
        make_plan(PPO, Road, {"task_options": {"lam": [1, 2, 3]}})


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_constructor_may_fix_the_number_of_lanes(count):
    class Shops(Arrivals):
        def __init__(self, shops=1):
            self.num_lanes = shops

    plan = make_plan(PPO, Shops, {"shops": count, "task_options": {"lam": [1] * count}})
    assert (plan.settings.num_envs, plan.envs.recipe) == (count, None)
    with pytest.raises(ValueError, match=f"num_envs is 7, but {count} lanes are given"):
        make_plan(PPO, Shops, {"shops": count, "num_envs": 7})
    with pytest.raises(ValueError, match="lam"):
        make_plan(PPO, Shops, {"shops": count, "task_options": {"lam": [1] * 9}})


def test_a_callback_gets_the_run_that_is_returned_and_may_lengthen_it():
    seen = []

    def lengthen(run):
        seen.append(run)
        run.total_steps = 3 * 64

    run = batchsim.train_ppo(Arrivals, callback=lengthen)
    assert (run.steps, seen) == (3 * 64, [run] * 3)
