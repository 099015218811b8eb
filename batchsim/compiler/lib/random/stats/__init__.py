"""The common distributions of `scipy.stats`. This waits until the user has imported that."""

from batchsim.compiler.lib.random.stats import frozen  # noqa: F401
from batchsim.compiler.lib.scipy import summaries  # noqa: F401
