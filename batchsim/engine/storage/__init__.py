"""The arrays that hold an env's lanes, and the ways to read, change, copy and save them.

Each array is a column, with a row for each lane. `columns` lists those that a task needs, `arrays`
allocates them, and `layout` tells a kernel where they are.
"""
