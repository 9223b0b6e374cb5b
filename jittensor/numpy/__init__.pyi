# The replaced functions have NumPy's types too.
from numpy import *  # noqa: F403
from numpy import __version__ as __version__
