"""The engine is ordinary Numba: its functions can be called, and run as Python."""

import numpy as np
import pytest
from numba.extending import is_jitted

from jittensor_kernels.cpu.moves import NativeLoop, NativeMove
from tests.engine.stepping import explanations
from tests.tools.checkout import output_of


@pytest.mark.parametrize("as_python", [False, True])
def test_a_helper_can_be_called(as_python):
    from jittensor_kernels.cpu.engine.walk import list_offsets, next_move
    from jittensor_kernels.record import Words

    table, loops = np.zeros(5, np.int64), np.array([3, 10, 2, 100])
    assert is_jitted(list_offsets)
    list_offsets(Words(table.ctypes.data), Words(loops.ctypes.data), 2, 1, 5, 7)
    assert table.tolist() == [17, 27, 107, 117, 127]

    memory = np.zeros(NativeMove.nbytes, np.uint8)
    move = NativeMove(memory.ctypes.data)
    move.next = NativeMove(4096)
    assert (type(next_move(move)), next_move(move).address) == (NativeMove, 4096)

    from jittensor_kernels.cpu.engine.nests import positions

    nest = np.array([[4, 0, 0, 0, 0], [6, 0, 0, 0, 0]])
    assert (positions.py_func if as_python else positions)(NativeLoop(nest.ctypes.data), 2) == 24


def test_scheduling_in_python_gives_what_machine_code_gives():
    printed = output_of("-m", "tests.engine.stepping", NUMBA_DISABLE_JIT="1")
    assert printed.strip() == "\n\n".join(explanations())
    assert {"tiles", "narrow", "staged", "rows", "general"} <= set(printed.split())
