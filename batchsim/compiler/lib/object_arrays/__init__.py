"""Arrays of objects or strings, such as a grid of characters.

The items lie in a list, and an array of integers says where each is. Views share the list, so
NumPy's own indexing and rearranging serve for these arrays too.
"""
