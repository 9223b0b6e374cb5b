"""The asv suite. docs/benchmarking.md has the commands."""

import os
import sys

# This finds `jittensor_bench` in a bare checkout, and beside an installed release that lacks it.
sys.path.append(os.path.dirname(__file__))
