"""Adapters for Gymnasium, Stable-Baselines3, PettingZoo and Ray.

An optional library is imported only when its adapter is used.
"""
