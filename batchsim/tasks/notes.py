"""The notes that built-in tasks store with a policy (see `Task.policy_notes`)."""

NOTE_DEFAULTS: dict[str, object] = {"dates": None, "loading": {}}
"""What a policy gives for each where its task stored none."""
