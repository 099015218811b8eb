"""`get_attr` and `set_attr`, for the attributes of an imported env."""
