"""Parses the command line and runs the command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import jittensor as jt
from jittensor._cli import warmup
from jittensor._cli.info import facts

if find_spec("jittensor_bench") is None:  # This is a checkout that has not been installed.
    sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from jittensor_bench import command as bench

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    parser = argparse.ArgumentParser("python -m jittensor")
    parser.add_argument("--version", action="version", version=jt.__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    for name, run, purpose in [
        ("bench", _bench, "check and time transforms beside other libraries"),
        ("info", _info, "show the devices, instruction level, threads and kernel cache"),
        ("warmup", warmup.run, "compile every CPU kernel into the cache"),
    ]:
        commands.add_parser(name, help=purpose, description=purpose).set_defaults(run=run)
    bench.add_options(commands.choices["bench"])
    warmup.add_options(commands.choices["warmup"])
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except (bench.UsageError, jt.DeviceError) as error:
        print(f"{parser.prog} {options.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED


def _bench(options: argparse.Namespace) -> int:
    return bench.run(options, facts)


def _info(_: argparse.Namespace) -> int:
    found = facts()
    width = max(map(len, found))
    for name, value in found.items():
        print(f"{name:<{width}}  {value}")
    return 0
