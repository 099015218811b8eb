"""The algorithms that turn random bits into draws. Each serves every kind of stream."""
