import sys

from random_rules import aliases, expressions

family, seed = sys.argv[1], int(sys.argv[2])
print(aliases.generate(seed) if family == "aliases" else expressions.generate(family, seed)[0])
