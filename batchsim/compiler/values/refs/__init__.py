"""Objects that a rule can change. A `Ref` is the identity, and each path's heap has the content.

So an object usually costs nothing when the code runs. Where paths meet with different ones, and in
a list's slots, it is copied. Objects whose copies could be told from them are *boxed* instead: the
content moves to the arena when the object *escapes*, just where it would have been copied, and
from then on the object is an address.

| Module | Has |
|---|---|
| `ref` | `Ref`, its type, and `Cell` |
| `instances` | `Instance`: an object with attributes |
| `boxes` | which objects are boxed, and the types of their boxes |
"""

from batchsim.compiler.values.refs.instances import Attributes, AttributesType, Instance
from batchsim.compiler.values.refs.ref import (
    Cell,
    InBox,
    RecordType,
    Ref,
    RefType,
    class_of,
    share,
)

__all__ = [
    "Attributes",
    "AttributesType",
    "Cell",
    "InBox",
    "Instance",
    "RecordType",
    "Ref",
    "RefType",
    "class_of",
    "share",
]
