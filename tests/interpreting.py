"""Interpreting a function as an env's code is, without making machine code."""

import textwrap

from batchsim.compiler import pipeline
from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, RuleError
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.ir.code import NULL, Function, parameters
from batchsim.compiler.values.base import UNBOUND
from batchsim.compiler.values.refs import Cell
from batchsim.compiler.values.trace import Options, variable_key


def function_of(body, top):
    names = {"__name__": "cell"}
    exec(f"{top}\ndef run():\n{textwrap.indent(textwrap.dedent(body), '    ')}", names)
    return names["run"]


def interpreted(function):
    """Its result, which must be a constant. Variables are added as the refusals ask for them."""
    variables, results = {}, []

    def emit():
        now = trace()
        for key, (owner, name) in variables.items():
            held = owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})
            now.variables[key] = Cell.holding(held.get(name, UNBOUND))
        results.append(now.call(function))
        now.give_back(NULL)

    while True:
        try:
            scope, options = Scope(function, skipped=variables), Options(process=object())
            translation = pipeline.translate(
                lambda: Function("run", "ptr", parameters(arena="ptr")), emit, scope, options
            )
            assert results, translation.faults[-1]
            return results[-1]
        except RuleError as error:
            cause = error.__cause__
            if not isinstance(cause, ChangesConstant):
                raise
            (owner,) = cause.constants
            assert variable_key(owner, cause.name) not in variables
            variables[variable_key(owner, cause.name)] = owner, cause.name
