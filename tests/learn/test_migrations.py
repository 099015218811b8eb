"""Files that earlier releases wrote, by stored.py, on tasks as they are now."""

import json
import shutil

import numpy as np
import pytest
from learn import stored
from learn.stored import RESUMED_TO, RUNS, SAMPLES, Dice
from numpy.testing import assert_allclose

import batchsim
from batchsim.cli.main import main
from batchsim.learn.policy.formats import FORMAT, read
from batchsim.learn.train.run import state_of
from batchsim.support.files import load_archive, save_archive

STORED = [("uint8", 1), ("uint8", 2), ("int64", 2), ("float64", 2), ("float64", 3), ("float64", 4)]


def expected_of(name, version):
    return json.loads((SAMPLES / f"dice/{name}-{version}.json").read_text())


def test_every_format_has_a_sample():
    assert {version for _, version in STORED} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("kind", ["policy", "checkpoint"])
@pytest.mark.parametrize(("name", "version"), STORED)
def test_a_policy_acts_as_it_did(name, version, kind, tmp_path):
    policy = batchsim.load_policy(SAMPLES / f"dice/{name}-{kind}-{version}.npz")
    assert (policy.options, policy.notes, policy.dates) == (RUNS[name], {}, None)
    policy.save(tmp_path / "again")
    for each in (policy, batchsim.load_policy(tmp_path / "again")):
        found, expected = stored.behaviour(each, name), expected_of(name, version)
        assert (found["actions"], found["returns"]) == (expected["actions"], expected["returns"])
        assert_allclose(found["log_probs"], expected["log_probs"], atol=1e-5)


@pytest.mark.parametrize(("name", "version"), STORED)
def test_a_run_goes_on_as_it_would_have(name, version, tmp_path):
    sample = SAMPLES / f"dice/{name}-checkpoint-{version}.npz"
    batchsim.train_ppo(Dice, total_steps=96, resume=sample, checkpoint=tmp_path / "run")
    run = batchsim.train_ppo(Dice, total_steps=RESUMED_TO, resume=tmp_path / "run")
    assert run.history["steps"].tolist() == [32, 64, 96, 128, 160]
    assert state_of(run).env.observations.dtype == name
    assert (state_of(run).env.task.network, run.settings.network) == (
        RUNS[name].get("network"),
        "mlp",
    )
    assert batchsim.evaluate(run.best_policy, batchsim.make(Dice, **RUNS[name]), 1).lengths == 5
    if version > 1:
        assert_allclose(
            run.policy.weights, expected_of(name, version)["resumed_weights"], atol=1e-4
        )


def test_a_run_with_a_logit_for_each_value_of_a_wide_box_goes_on_with_them(tmp_path):
    sample = SAMPLES / "bids-checkpoint-2.npz"
    stored.train_bids(total_steps=96, resume=sample).save(tmp_path / "run")
    run = stored.train_bids(total_steps=RESUMED_TO, resume=tmp_path / "run")
    assert run.policy.spaces.choices().tolist() == [41]
    assert run.steps >= RESUMED_TO
    whole = stored.train_bids(total_steps=RESUMED_TO, resume=sample).policy.weights
    assert_allclose(whole, json.loads((SAMPLES / "bids-2.json").read_text()), atol=1e-4)


def test_a_checkpoint_of_format_1_is_read_as_the_newest_would_be():
    old, new = (read(SAMPLES / f"dice/uint8-checkpoint-{v}.npz", "checkpoint")[1] for v in (1, 2))
    for name in (name for name in new if name.startswith("run.")):
        assert old[name].shape == new[name].shape, name
    assert np.array_equal(old["run.weights"][: len(old["weights"])], old["weights"])


def test_the_newest_format_gets_no_allowance_for_older_ones(tmp_path):
    _, meta, arrays = load_archive(
        SAMPLES / f"dice/float64-checkpoint-{FORMAT}.npz", "checkpoint", FORMAT
    )
    padded = arrays | {"run.weights": np.resize(arrays["run.weights"], 64)}
    del arrays["run.validations"]
    for damaged, name in ((padded, "weights"), (arrays, "validations")):
        save_archive(tmp_path / "run", "checkpoint", FORMAT, meta, damaged)
        with pytest.raises(ValueError, match=f"damaged checkpoint: '?{name}"):
            batchsim.train_ppo(Dice, resume=tmp_path / "run")


def test_the_command_evaluates_with_an_option_that_ppo_also_has(capsys):
    sample = SAMPLES / "dice/uint8-policy-2.npz"
    assert main(["eval", str(sample), f"{stored.__file__}:Dice", "--episodes", "6"]) == 0
    env = batchsim.make(Dice, 6, **RUNS["uint8"])
    mean = batchsim.evaluate(batchsim.load_policy(sample), env, 6, seed=0).returns.mean()
    assert f"mean return  {mean:.5g}" in capsys.readouterr().out


@pytest.fixture
def priced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored.write_prices()


@pytest.mark.parametrize("version", [2, 3])
def test_a_run_on_prices_keeps_its_dates_its_gap_and_its_flags(priced, version, capsys):
    shutil.copyfile(SAMPLES / f"priced-checkpoint-{version}.npz", "p.checkpoint.npz")
    before = batchsim.load_policy("p.checkpoint.npz")
    assert main(f"{stored.TRAIN_ON_PRICES} --steps 40 --resume".split()) == 0
    assert "test  on 2020-05-04 to 2020-05-12" in capsys.readouterr().out
    for policy in (before, batchsim.load_policy("p.npz")):
        assert policy.dates == ("2020-01-01", "2020-04-12")
        assert (policy.loading, policy.gap) == ({"dayfirst": True}, 3)


@pytest.mark.parametrize("notes", [{"dates": 5}, {"dates": ["x", "y"]}, {"loading": [1]}])
def test_a_damaged_note_is_reported(priced, notes, capsys):
    _, meta, arrays = load_archive(SAMPLES / "priced-checkpoint-3.npz", "checkpoint", FORMAT)
    save_archive("p.npz", "checkpoint", 3, meta | {"notes": meta["notes"] | notes}, arrays)
    assert main(["backtest", "p.npz", "--prices", "prices.csv"]) == 1
    assert "the policy is damaged" in capsys.readouterr().err
