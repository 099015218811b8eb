"""Collecting rollouts, advantages and evaluation."""
