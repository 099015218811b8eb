"""Python objects that last from one call of compiled code to the next, with a copy for each lane.

The objects as they were built are the *prototype*, and are constants. An attribute that the code
changes, or whose list or array it changes, is a *variable*. Each lane has its own value of each.

| Module | Does |
|---|---|
| `graph` | walks real objects, notices what has changed in them, and undoes it |
| `prototype` | tells constants from a lane's own objects, which `copying` copies |
| `schema` | holds the variables' types, which say what a lane stores |
| `inference` | compiles until those types hold all that the code can store |
| `access` | loads and saves the variables in compiled code, with `held` for their arrays |
| `histories` | finds variables that the code only adds to, which need not be stored |
| `mentions` | finds the names that methods may use |
| `iterators` | keeps generators and iterators that are partway through |
| `lifting` | turns samples of real values into abstract ones, for the types to start from |
| `codec` | turns real values into what a lane stores, and back |
| `portable` | writes real values in a form that does not depend on the schema, for files |
| `keeping` | caches what refers to a prototype's constants, as a schema does |
| `faults` | explains the faults of a kernel that has come from the cache |
"""
