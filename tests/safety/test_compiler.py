"""The compiler's process: nothing in the program damages it, and it never outlives the program."""

import signal
import sys
from importlib.util import find_spec

import pytest

from tests.safety import caches, processes
from tests.safety.processes import marked, wait_until
from tests.tools.checkout import output_of, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios read /proc")


@pytest.fixture
def cold(tmp_path):
    """The options for a program that has to compile, none of whose processes may stay behind."""
    yield caches.cold(tmp_path) | {"TEST_MARK": str(tmp_path)}
    wait_until(lambda: not marked(tmp_path))


@pytest.fixture
def run(cold):
    return lambda *words, **options: processes.run(*words, module="compiling", **cold | options)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def test_a_compile_is_announced_and_leaves_nothing_behind(cold):
    process = run_python("-m", "tests.safety.compiling", "once", **cold)
    assert (process.returncode, process.stdout) == (0, "the program ran\n"), process.stderr
    (line,) = process.stderr.splitlines()
    assert line.startswith("jittensor: compiling the ")
    assert f"happens once: they are kept in {cold['JITTENSOR_CACHE_DIR']}" in line


def test_the_compiler_imports_nothing_of_the_users(cold, tmp_path):
    """These names are imported by Numba, are tried by it, or run when Python starts."""
    trace, site = tmp_path / "ran", tmp_path / "site"
    note = f"import sys; open({str(trace)!r}, 'a').write(__name__ + '\\n')\n"
    for name in "secrets", "yaml", "scipy", "cffi", "colorama", "sitecustomize", "usercustomize":
        # The second folder also holds our own package, as after `pip install --target`.
        for folder in tmp_path, site:
            (folder / f"{name}.py").write_text(note)
    script = tmp_path / "csv.py"
    work = "import numpy as np, jittensor as jt; jt.permute(np.ones((64, 64), 'f4'), (1, 0))"
    script.write_text(note + work)
    process = run_python(script, **cold)
    assert (process.returncode, "compiling" in process.stderr) == (0, True), process.stderr
    # The program itself runs the first of these, as any would.
    assert trace.read_text().split() == ["sitecustomize", "__main__"]


def test_denied_executable_memory_is_an_error():
    lines = processes.run("without_executable_memory", module="compiling").splitlines()
    assert ["MemoryDenyWriteExecute" in line for line in lines] == [True, True]


@pytest.mark.parametrize(
    "scenario",
    [
        "interrupted SIGINT",
        "killed",
        "forks",
        "threads",
        *slow("interrupted SIGALRM", "alarms", "handler_that_calls", "always_killed"),
        *slow("children_ignored", "no_standard_streams"),
    ],
)
def test_a_program_can_still_compile(scenario, run):
    run(*scenario.split())


def test_the_compiler_leaves_with_a_program_that_is_killed(cold):
    process = processes.start("dies", module="compiling", **cold)
    assert process.communicate(timeout=processes.TIMEOUT)[0] == "gone\n"
    assert process.returncode == -signal.SIGKILL


@pytest.mark.skipif(not find_spec("gevent"), reason="needs gevent")
@pytest.mark.parametrize("where", ["greenlets", *slow("thread")])
def test_under_gevent(where, cold):
    output_of(
        "-m", "gevent.monkey", "--module", "tests.safety.compiling", "greenlets", where, **cold
    )


@pytest.mark.parametrize("how", ["frozen", *slow("host", "missing", "another Python")])
def test_a_program_with_no_interpreter_compiles_by_itself_and_uses_the_cache(how, run, tmp_path):
    programs = {"host": "uwsgi", "missing": "python3", "another Python": "python2"}
    trace = tmp_path / "started"
    if how != "frozen":
        program = tmp_path / programs[how]
        if how != "missing":
            program.write_text(f"#!/bin/sh\ntouch {trace}\nexit 2\n")
            program.chmod(0o755)
    argument = how if how == "frozen" else str(program)
    assert [run("no_interpreter", argument) for _ in range(2)] == ["compiled", "cached"]
    assert trace.exists() == (how == "another Python")


@pytest.mark.parametrize("megabytes", [220, *slow(100, 140, 180, 260, 300, 340)])
def test_scarce_address_space_gives_the_result_or_memory_error(megabytes, run):
    assert run("short_of_address_space", str(megabytes)) in ("done", "refused")


def test_numbas_settings_never_reach_the_compiler(run, tmp_path):
    (tmp_path / ".numba_config.yaml").write_text("cpu_name: generic\nopt: 0\ndisable_jit: 1\n")
    settings = {"NUMBA_DISABLE_JIT": 1, "NUMBA_DEBUGINFO": 1, "NUMBA_DUMP_IR": 1, "NUMBA_OPT": 3}
    assert run("reports", cwd=tmp_path, **settings) == "compiled"
    assert run("reports") == "cached"


def test_a_numba_that_no_longer_suits_is_named(run, tmp_path):
    for name in "numba", "numba-9.1.2.dist-info":
        (tmp_path / "site" / name).mkdir()
    (tmp_path / "site" / "numba" / "__init__.py").touch()
    (tmp_path / "site" / name / "METADATA").write_text("Name: numba\nVersion: 9.1.2\n")
    message = run("fails")
    assert "with Numba 9.1.2. It is tested with Numba 0.62 to" in message
    assert "ImportError" in message


def test_a_running_program_gets_no_kernel_of_a_newer_release(run, tmp_path):
    source = tmp_path / "site" / "jittensor_kernels" / "cpu" / "emit.py"
    assert "restart the program" in run("upgraded", str(source))
