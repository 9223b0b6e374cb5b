"""After `warmup`, nothing compiles: not here, and not on other processors that were asked for."""

import re

import pytest

import jittensor as jt
from jittensor_kernels.cpu.catalogue import catalogue
from jittensor_kernels.cpu.host import InstructionLevel, host
from tests.safety import caches
from tests.tools.checkout import output_of, run_python

ANY_CALLS = """
import random, sys
from tests.safety.calls import MAKERS, random_call, random_values
for number, name in enumerate(list(MAKERS) * 40):
    rng = random.Random(number)
    call = random_call(rng, name, rng.choice([200, 3000, 70_000, 70_000, 3_000_000]))
    call([random_values(rng, call, shape) for shape in call.shapes])
assert not {"numba", "jittensor_kernels.cpu.compiler.processes"} & set(sys.modules)
"""
WARMUP = "-m", "jittensor", "warmup"
LEVEL, COUNT = host().level.value, len(catalogue(host()))


def test_no_call_compiles_after_warmup(tmp_path):
    cold = caches.cold(tmp_path)
    info = output_of("-m", "jittensor", "info", **cold)
    missing = sum(map(caches.transposes_words, catalogue(host())))
    assert re.search(rf"^instruction level +{LEVEL}$", info, re.M)
    assert re.search(rf"^kernels cached +{COUNT - missing} of {COUNT}$", info, re.M)
    first, last = output_of(*WARMUP, **cold).splitlines()
    assert first == f"{LEVEL}: {COUNT} of {COUNT} kernels are cached"
    assert cold["JITTENSOR_CACHE_DIR"] in last
    output_of("-c", ANY_CALLS, **cold)


def test_a_cache_that_cannot_be_written_fails_the_command_but_not_the_function(tmp_path):
    # Permissions do not bind root, so the write itself is left out.
    start = "import jittensor as jt, jittensor_kernels.cache as c; c.write = lambda *_: None; "
    work = "jt.warmup(); from jittensor._cli.main import main; raise SystemExit(main(['warmup']))"
    process = run_python("-c", start + work, **caches.cold(tmp_path))
    assert (process.returncode, "cannot write" in process.stderr) == (1, True)
    assert process.stderr.count("compiling") == 1


@pytest.mark.slow
@pytest.mark.skipif(
    host().level in (InstructionLevel.SSE2, InstructionLevel.NEON), reason="there is no lower level"
)
def test_a_cache_filled_for_another_level_serves_it():
    assert "sse2: " in output_of(*WARMUP, "--levels", "sse2")
    jt.warmup(levels="sse2")
    output_of("-c", ANY_CALLS, NUMBA_CPU_NAME="generic")


def test_an_unknown_level_is_refused():
    with pytest.raises(ValueError, match="'zen3' is not an instruction level: sse2, avx2"):
        jt.warmup(levels=["avx2", "zen3"])
    assert run_python(*WARMUP, "--levels", "zen3").returncode == 2
