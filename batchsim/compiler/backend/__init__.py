"""From the intermediate representation to machine code: LLVM, the cache, and threads."""
