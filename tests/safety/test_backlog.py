"""How the compiler's processes share an order, and what they do with a spare core."""

import pytest

from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.compiler.backlog import Backlog, Compiler
from jittensor_kernels.cpu.compiler.child import Compilation, Order
from jittensor_kernels.cpu.compiler.likely import COMMON_MODULES, likely_after
from jittensor_kernels.cpu.host import host
from jittensor_kernels.cpu.kernel import Kernel


def requests(modules):
    return [Compilation(Kernel(module, (number,)), host()) for number, module in enumerate(modules)]


@pytest.fixture
def delivered():
    return []


@pytest.fixture
def backlog(delivered):
    return Backlog(lambda request, code: delivered.append(request))


def test_each_process_keeps_to_the_modules_that_it_has_translated(backlog):
    assert backlog.add(Order(requests("aabbb"), [], processes=2)) == 2
    first, second = Compiler(0), Compiler(1)
    taken = [backlog.take(each) for each in (first, second, second, first, first)]
    assert [request.kernel.module for request in taken] == list("abbab")


def test_a_likely_kernel_starts_only_while_the_program_waits(backlog, delivered):
    wanted, likely, never = requests("abc")
    backlog.add(Order([wanted], [likely, never], processes=8))
    first, second = Compiler(0), Compiler(1)
    assert [backlog.take(first), backlog.take(second)] == [wanted, likely]
    for request in wanted, likely:
        backlog.finish(request, b"code")
    assert backlog.take(first, patience=0) is None
    assert delivered == [wanted]
    backlog.add(Order([never], [], processes=8))
    assert delivered == [wanted, likely]
    backlog.add(Order([likely], [], processes=8))
    assert delivered == [wanted, likely, likely]


def test_a_kernel_that_an_assistant_gives_back_is_taken_again(backlog):
    backlog.add(Order(requests("a"), [], processes=2))
    backlog.give_back(request := backlog.take(Compiler(1)))
    assert backlog.take(Compiler(0)) == request


@pytest.mark.parametrize(
    ("kernels", "cpus", "processes"),
    [(1, 1, 1), (1, 64, 2), (3, 64, 3), (320, 2, 2), (320, 64, 20)],
)
def test_processes_are_started_only_for_enough_work(kernels, cpus, processes, backlog):
    assert backlog.add(Order(requests("a" * kernels), [], cpus)) == processes


def test_the_likely_kernels_are_in_the_catalogue():
    assert set(COMMON_MODULES) <= {kernel.module for kernel in catalogue(host())}
    assert likely_after([Kernel("cpu.families.interleaved.schedule")], host())[0].module.endswith(
        "kernel"
    )
