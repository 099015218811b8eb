"""What the interpreter knows of a rule's values, and the control flow that it emits for them.

A *constant* is known while compiling, and stands for itself. An *abstract value* stands for what is
known only when the code runs. Each kind is a class, and beside it is its *abstract type*, which
says what several such values have in common.

| Module | Abstract values |
|---|---|
| `numbers` | `Num`, with `arithmetic` and `maths` for its operations |
| `arrays` | `Array`, with `visiting` for loops over its items |
| `refs` | `Cell` and `Instance`, which a rule can change |
| `lists` | `ListRef`, and the two ways to hold its items |
| `choices` | `Choice`: one of several values of unlike types |
| `composites` | `Closure`, `Method`, `Text` and `Raised`, which group other values; `Unusable` |
| `sequences` | `Range` and `Lazy`, and going through anything that can be iterated |
"""
