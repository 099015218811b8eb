"""Constants among which a lane chooses. The code for them does not grow with their number.

| Module | Has |
|---|---|
| `lookups` | a number from a table |
| `families` | `OneOf`: one of several strings, objects, lists or the like, known by its number |
| `columns` | any constant from a table, with a lookup for each of its numbers |

`lib.tables` has the operations on them.
"""
