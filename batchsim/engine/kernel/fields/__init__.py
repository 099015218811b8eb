"""Assigning to a lane's fields: `assignment` says what it means, for `plain` and `compiled`."""
