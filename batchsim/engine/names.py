"""The names under which a task declares its fields and its rules."""

FIELD_CLASSES = ("State", "Params", "Tables", "Options", "Info")
GROUPS = ("state", "params", "tables")  # A task's attributes that hold the values of its fields.
HOLDER = "state"  # The name of the object whose attributes are the fields that are no numbers.
RULE_ARGUMENTS = {
    "reset": ("state", "params", "tables", "rng", "options", "seed"),
    "step": ("state", "params", "tables", "rng", "action", "info", "max_episode_steps"),
    "observe": ("state", "params", "tables", "out"),
    "action_mask": ("state", "params", "tables"),
    "next_agent": ("state", "params", "tables"),
}
