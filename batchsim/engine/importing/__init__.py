"""A Gymnasium env as a task, with a copy of its objects in each lane.

| Module | Does |
|---|---|
| `building` | builds the envs, and finds what differs between them |
| `task` | describes the env as a `Task` |
| `trial` | plays the env briefly in Python, for a first idea of its state and its infos |
| `rules` | are that task's rules, which call the env's `reset` and `step` |
| `fields` | lays out what the env returns as fields of State, which `recording` fills |
| `infos` | finds the entries of `info` that a batch can carry |
| `stepper` | does in Python what is not compiled: resets with a seed or options, and looking in |
| `attributes` | reads and sets an attribute in all lanes |
| `forgotten` | stands in for the histories that lanes do not keep |
| `digests` | sums up the env's settings, for snapshots |
| `edits` | remembers what callers have set |
| `looking` | calls the env's own methods, `render` among them |
| `uncompiled` | has the rules and infos for `compiled=False` |
| `checking` | holds a new kernel to the env's own Python |
| `making` | sorts the arguments of `make` |
"""
