"""The intermediate representation (IR). All of batchsim's machine code is first written in it.

A function is a graph of blocks in static single assignment form. `ops` lists the operations, `code`
has the classes and the builder, `passes` and `vectorise` transform functions, and `printer` shows
them.
"""
