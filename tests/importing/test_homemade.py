"""Envs in the style of users' own files, written with no regard to what compiles."""

import importlib

import pytest
from importing.envs import assert_equals_python, repeatable

ENVS = {
    "bioreactor": lambda module: module.FedBatch(),
    "elevator": lambda module: module.ElevatorEnv(),
    "job_scheduler": lambda module: module.ClusterEnv(),
    "key_door": lambda module: module.KeyDoorEnv(),
    "packet_routing": lambda module: module.RoutingEnv(),
    "snake": lambda module: module.SnekEnv(),
    "stock_trader": lambda module: module.StockTradingEnv(module.load_data()),
    "tictactoe": lambda module: module.TicTacToe(),
    "warehouse": lambda module: module.WarehouseEnv(),
    "wolf_pasture": lambda module: module.PastureEnv(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ENVS)
def test_lanes_equal_python(name):
    module = importlib.import_module(f"importing.homemade.{name}")
    assert_equals_python(repeatable(lambda: ENVS[name](module)), steps=200)
