"""macOS's objects link, and run where the processor is theirs. Its system is not tested."""

import sys

import pytest

from jittensor_kernels.cpu.host import host
from tests.tools.checkout import output_of


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for macOS on Linux")
@pytest.mark.parametrize("machine", ["x86_64", "arm64"] if host().is_x86 else ["arm64"])
def test_mach_o_objects(machine):
    runs_here = host().is_x86 == (machine == "x86_64")
    assert output_of("-m", "tests.platforms.macos", machine, NUMBA_OPT="0").split() == [
        "linked",
        *["ran"] * runs_here,
    ]
