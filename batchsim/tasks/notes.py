"""The notes that built-in tasks store with a policy (see `Task.policy_notes`)."""

NOTE_DEFAULTS: dict[str, object] = {"dates": None, "loading": {}}
"""These are attributes of every policy, so that a program may read them whatever the task."""
