"""Rollouts as a compiled update reads them, and the statistics that scale them."""
