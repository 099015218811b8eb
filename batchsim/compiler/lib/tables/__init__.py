"""Operations on constants that a lane chooses. `values.tables` has the values.

| Module | Has |
|---|---|
| `members` | any operation on a `OneOf`, worked out for each member while compiling |
| `searching` | the place of a lane's key among constant keys |
| `items` | items, lengths and `in`, for one of many containers |
"""
