"""Lanes that hold Python objects: the variables of `compiler.lasting`, stored for a whole batch."""
