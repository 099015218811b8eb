"""From a user's Python to code for one lane, or to a refusal with their line."""
