"""Reading and setting attributes, as a rule would."""

from batchsim.compiler.frontend.attributes.reading import attribute, special_method
from batchsim.compiler.frontend.attributes.writing import set_attribute

__all__ = ["attribute", "set_attribute", "special_method"]
