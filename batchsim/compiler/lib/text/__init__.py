"""Strings that depend on the lane.

One from a small set is a `OneOf`, and Python itself works out what is done with it. Any other is a
`Character`, a `Built` string in the arena, or a `Formatted` one, which is built only when needed.

| Module | Has |
|---|---|
| `routines` | machine code that compares, searches and writes code points |
| `strings` | `Character` and `Built`, with their types |
| `fields` | one number or string of an f-string, as code points |
| `formatting` | `Formatted`: f-strings, `+`, `format`, `%` and `str` |
| `comparing` | `==`, `<`, `in` and keys |
| `binary` | `Packed`: the bytes of an array |
| `methods` | the methods of `str`, and `ord` and `chr` |
| `numerals` | `int` and `float` of a string; `bin` and its kin |
"""
