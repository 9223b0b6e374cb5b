"""The records that the engine's schedulers fill and its kernels read. Offsets are in bytes."""

import enum

from jittensor_kernels.cpu.moves import NativeMove
from jittensor_kernels.cpu.tuning import Tuning
from jittensor_kernels.record import Record, Words

SCRATCH_BYTES = 1 << 20
"""The working memory of one thread."""

TABLE_BYTES = 64 << 10
"""The most scratch that a kernel takes for tables. On the stack, they would overrun a small one."""

MAX_THREADS = 256

MAX_DEPTH = 64
"""No simplified nest is deeper, since each of its loops at least doubles its size."""


class Family(enum.IntEnum):
    """A way to carry out a move. `CORE` is none: it numbers the code that they all share."""

    CORE = 0
    DIRECT = 1
    ROWS = 2
    GENERAL = 3
    TILES = 4
    BUFFERED = 5
    NARROW = 6
    STAGED = 7
    IRREGULAR_RESHAPE = 8
    INTERLEAVED = 9
    SCATTER = 10
    QUANTIZED = 11
    RANGES = 12
    ELEMENTWISE = 13


VARIANTS = 1 << 12
"""Variant `v` of family `f` has slot `f * VARIANTS + v` in the table of loaded kernels."""

SCHEDULER, FINDER = VARIANTS - 1, VARIANTS - 2
"""The variants that hold a family's scheduler, and the finder that makes its `Proposal`."""

EXECUTE, RULES, INTERLEAVER, PAGE_TOUCHER, CHECKER = range(5)
POOL_CALLER, POOL_WORKER, OPENMP_WORKER = range(5, 8)
"""The variants of `Family.CORE`."""

CHECKED_INDICES = 1024
"""In a unit of the checker."""


class Traffic(enum.IntEnum):
    """Where a job's data is expected to be."""

    NEAR = 1
    """In a core's own cache."""
    SHARED = 2
    """In the shared cache, so reads are prefetched."""
    STREAMED = 3
    """In memory, so reads are prefetched and writes bypass the cache."""


class Purpose(enum.IntEnum):
    """How far `execute` goes."""

    RUN = 0
    LOAD = 1
    """It loads the kernels that a run would need, and touches no buffer."""
    EXPLAIN = 2
    """It loads no family's kernel, and hands its first `Phase` to the state's `report`."""


class Caller(enum.IntEnum):
    """Who calls `execute`, which says what it may do with the GIL."""

    PYTHON = 0
    """It holds the GIL. A long run releases that, and looks for signals now and then."""
    COMPILED = 1
    """A user's Numba function. The GIL is taken only to call Python, and is never released."""
    COMPILED_ALONE = 2
    """The same, and the moves run on the caller's thread alone."""


class Outcome(enum.IntEnum):
    """What `execute` returns."""

    RAISED = -1
    DONE = 0


class Offsets(Record):
    src: int
    dst: int
    coef: int
    index: int


class Level(Offsets):
    """One loop over boxes, innermost first. Box `i` starts at position `min(i * block, last)`."""

    boxes: int
    block: int
    last: int


class Lookahead(Record):
    """The pieces of a box of the source, in memory order, to prefetch during the box before."""

    pieces: Offsets
    piece_count: int
    piece_bytes: int
    pace: int
    """Bytes written between one piece and the next."""
    move: NativeMove


class Job(Record):
    """A kernel with the blocking for one move. Each family's record goes on from this head."""

    kernel: int
    units: int
    """The parts that may run in any order, on any thread."""
    least_units: int
    """A thread that takes fewer at a time repeats too much of the work before them."""
    levels: Level
    depth: int
    move: NativeMove
    """Kernels are given their addresses, so one job serves every move of this geometry."""
    family: Family
    variant: int
    streams: bool


class Proposal(Record):
    """A family's offer to run a move. What its scheduler needs goes on from this head."""

    family: Family
    cycles: int
    """A rough time for the whole move, in cache."""
    whole_lines: bool
    """Whether it writes whole cache lines, as streaming stores must."""
    streamer: Family
    """The family that should take the move if it is streamed."""


class Task(Record):
    """A job on the buffers of a move. A phase's tasks number their chunks consecutively."""

    job: Job
    move: NativeMove
    move_count: int
    """Small moves that follow one another share a task, which is then a single chunk."""
    first_chunk: int
    chunk_units: int


class Phase(Record):
    """Tasks that run together."""

    next: "Phase"
    tasks: Task
    task_count: int
    chunks: int
    cost: int
    """Its time, as the bytes that a vector kernel would touch meanwhile."""
    threads: int
    is_unbroken: bool
    """Whether signal handlers must wait for its end, because it overwrites what it reads."""


class Worker(Record):
    """One thread's part of the pool. Worker 0 is the caller's."""

    status: int
    next_chunk: int
    stop_chunk: int
    lock: int
    scratch: int
    number: int
    pool: "Pool"


WORKER_BYTES = 128
"""From one worker to the next: two cache lines, since processors fetch lines in pairs."""


class OpenMP(Record):
    """Another library's OpenMP threads."""

    parallel: int
    thread_number: int
    """`GOMP_parallel` and `omp_get_thread_num`."""
    limit: int
    """A Python function from the threads wanted to the number that it has, if that is fewer."""


class Pool(Record):
    """The head of the threads' shared memory. Worker `i` follows, at `(i + 1) * WORKER_BYTES`."""

    taken: int
    phase: Phase
    threads: int
    drained: int
    """When the caller last ran out of chunks."""
    last_end: int
    """When the last phase ended, in ticks of the processor's clock."""
    spin_ticks: int
    """How long a worker waits for more before it sleeps."""
    streak_cost: int
    """Of the phases since workers were last woken, as far back as they would have stayed awake."""
    backoff_until: int
    backoff_cost: int
    """Until that time, a phase that costs less than this runs on the caller alone."""
    backoff_waits: int


SPARE_WORKSPACES = 16


class State(Tuning):
    """What the engine knows of the process. Sizes that tests make small are here too."""

    kernels: Words
    """The address in each slot, or 0 until it is loaded."""
    spares: Words
    """Workspaces that no call is using, or 0."""
    pool: Pool
    load: int
    """A Python function from a slot to the address of its kernel."""
    start_threads: int
    """A Python function from the threads wanted to the number that may run, which it starts."""
    report: int
    purpose: Purpose

    is_x86: bool
    vector_bytes: int
    byte_shuffle_bytes: int
    """The widest vector whose bytes one instruction puts in any order."""
    l2_bytes: int

    huge_page: int
    chunks_between_signals: int
    forced_traffic: int
    """A `Traffic` for moves of every size, or 0."""
    forced_threads: int
    """The threads for every phase that has as many chunks, or 0."""
    forced_buffered: bool
    """Whether every streamed transposition goes to the buffered family."""


class Workspace(Record):
    """The memory of one call: the caller's scratch, and blocks for records and tables."""

    state: State
    caller: Caller
    openmp: OpenMP
    """Whose threads help in the place of our workers, or 0."""
    openmp_worker: int
    """The code that each of those runs."""
    failed: bool
    """Whether a Python exception is set. Scheduling then runs out, and no kernel starts."""
    streams: bool
    """Whether any job may use streaming stores."""
    free: int
    end: int
    extra_blocks: Words
    """The last block that this call added. Its first word is the one before."""
    scratch: int
