"""What keeps the time that LLVM takes for a very long rule in proportion to its length."""
