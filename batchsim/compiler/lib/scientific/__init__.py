"""NumPy's more specialised functions. Importing this registers them."""
