"""The parts of `vectorise`: what differs between rows, their masks, and their transposing."""
