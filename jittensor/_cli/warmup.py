"""The `warmup` command."""

import argparse
import functools
import sys
import time

from jittensor._devices.names import as_device
from jittensor._warmup import stored_share, warm_gpu
from jittensor_kernels.cache import cache_folder
from jittensor_kernels.cpu.compiler import store
from jittensor_kernels.cpu.host import LEVEL_NAMES, host_at, with_own_level

LINES_IN_A_LOG = 10


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--levels",
        nargs="+",
        action="extend",
        default=[],
        choices=LEVEL_NAMES,
        metavar="LEVEL",
        help=f"also compile for other processors: {', '.join(LEVEL_NAMES)}",
    )
    parser.add_argument("--device", default="cpu", help="a GPU to compile for too, such as cuda")


def run(options: argparse.Namespace) -> int:
    start, device = time.perf_counter(), as_device(options.device)
    for level in with_own_level(options.levels):
        store.complete(host_at(level))
        cached, total = stored_share(level)
        print(f"{level.value}: {cached} of {total} kernels are cached")
        if cached < total:
            print(f"error: cannot write to the cache folder {cache_folder()}", file=sys.stderr)
            return 1
    warm_gpu(device, functools.partial(_show_progress, device.name))
    print(f"Done in {time.perf_counter() - start:.1f} s. Cache folder: {cache_folder()}")
    return 0


def _show_progress(device: str, done: int, total: int) -> None:
    line = f"{device}: compiled {done} of {total}"
    if sys.stdout.isatty():
        print(line, end="\r" if done < total else "\n", flush=True)
    elif done * LINES_IN_A_LOG // total != (done - 1) * LINES_IN_A_LOG // total:
        print(line, flush=True)
