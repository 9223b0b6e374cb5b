"""Benchmark results as lines of text."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from jittensor_bench.measure import BEST_PEER, OURS, OURS_ON_TORCH, PLAIN, Result, mean_speedups

TITLES = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "jax": "JAX",
    "numba": "Numba",
    "inductor": "torch.compile",
    "opencv": "OpenCV",
    "cupy": "CuPy",
    "copy": "plain copy",
    PLAIN: "plain code",
    OURS_ON_TORCH: "jittensor on tensors",
}
COLUMN = 9
MEAN_ROW = "geometric mean"


class TimeTable:
    """A suite's times. Its rows are printed one by one, and count up to show progress."""

    unit = "time"

    def __init__(self, names: Sequence[str], peers: Sequence[str]) -> None:
        self._total = len(names)
        self._name_width = max(map(len, [*names, MEAN_ROW]))
        self._peers = peers

    def header(self) -> str:
        return self._line("", self.unit, self._titles())

    def row(self, number: int, result: Result) -> str:
        line = self._line(f"{number}/{self._total}", result.name, self._cells(result))
        return line + self._remark(result)

    def summary(self, results: Sequence[Result]) -> Iterator[str]:
        yield from self._means(results)
        behind = [result for result in results if any(self._losses(result))]
        if any(result.best_peer for result in results) and self._rivals():
            yield f"Behind a peer in {len(behind)} of {len(results)} cases{':' if behind else '.'}"
        for result in behind:
            yield f"  {result.name}: {', '.join(self._losses(result))}"
        for result in results:
            for name, reason in result.failures.items():
                yield f"{title(name)} failed on {result.name}: {reason}"

    def _contenders(self) -> list[str]:
        return [OURS, *self._peers]

    def _rivals(self) -> list[str]:
        """Return those over whom a speed-up is shown."""
        return [BEST_PEER]

    def _titles(self) -> list[str]:
        return [*map(title, self._contenders()), "speed-up"]

    def _cells(self, result: Result) -> list[str]:
        times = [self._cell(result, name) for name in self._contenders()]
        return [*times, _times(result.speedup(BEST_PEER))]

    def _cell(self, result: Result, contender: str) -> str:
        if contender not in result.seconds:
            return "failed" if contender in result.failures else "-"
        return self._figure(result, contender)

    def _figure(self, result: Result, contender: str) -> str:
        return _duration(result.seconds[contender])

    def _remark(self, result: Result) -> str:
        ratio = result.baseline and result.speedup(result.baseline)
        return f"  {1 / ratio:.2f}x the time of `{result.baseline}`" if ratio else ""

    def _means(self, results: Sequence[Result]) -> list[str]:
        speedups = mean_speedups(results).items()
        means = ", ".join(f"{_times(ratio)} over {title(rival)}" for rival, ratio in speedups)
        return [f"Geometric means: {means}"] if means else []

    def _losses(self, result: Result) -> Iterator[str]:
        for rival in self._rivals():
            if (ratio := result.speedup(rival)) and ratio < 1:
                peer = result.best_peer if rival == BEST_PEER else rival
                yield f"{ratio:.2f}x the speed of {title(peer or '')}"

    def _line(self, progress: str, name: str, cells: Sequence[str]) -> str:
        columns = (
            cell.rjust(max(COLUMN, len(heading)))
            for cell, heading in zip(cells, self._titles(), strict=True)
        )
        return f"{progress:>5}  {name:<{self._name_width}}  {'  '.join(columns)}".rstrip()


class RateTable(TimeTable):
    """A suite's rates, beside that of a plain copy."""

    unit = "GB/s"

    def _contenders(self) -> list[str]:
        return [*super()._contenders(), "copy"]

    def _figure(self, result: Result, contender: str) -> str:
        return f"{result.gigabytes_per_second(contender):.1f}"

    def _remark(self, result: Result) -> str:
        return ""

    def _means(self, results: Sequence[Result]) -> list[str]:
        speedups = mean_speedups(results)
        rates = [_mean_rate(results, name) for name in self._contenders()]
        ratios = [_times(speedups.get(name)) for name in self._contenders()[1:]]
        return [
            self._line("", MEAN_ROW, [*rates, _times(speedups.get(BEST_PEER))]),
            self._line("", "speed-up over", ["", *ratios, ""]),
        ]


class PairedTable(TimeTable):
    """jittensor beside each library, on that library's own arrays."""

    def _contenders(self) -> list[str]:
        on_tensors = [OURS_ON_TORCH, "torch"] if "torch" in self._peers else []
        return [OURS, *(peer for peer in self._peers if peer != "torch"), *on_tensors]

    def _rivals(self) -> list[str]:
        return list(self._peers)

    def _titles(self) -> list[str]:
        return [*map(title, self._contenders()), *(f"over {title(p)}" for p in self._peers)]

    def _cells(self, result: Result) -> list[str]:
        times = [self._cell(result, name) for name in self._contenders()]
        return [*times, *(_times(result.speedup(peer)) for peer in self._peers)]

    def _means(self, results: Sequence[Result]) -> list[str]:
        ratios = [_times(mean_speedups(results).get(peer)) for peer in self._peers]
        blanks = [""] * len(self._contenders())
        return [self._line("", MEAN_ROW, [*blanks, *ratios])] if ratios else []


class JobTable(TimeTable):
    """Whole jobs beside their plain versions. They are too unlike one another for a mean."""

    def _contenders(self) -> list[str]:
        return [OURS, PLAIN]

    def _means(self, results: Sequence[Result]) -> list[str]:
        return []


class StallTable(TimeTable):
    """What a process met while it served, with a line for each contender."""

    unit = ""
    _COLUMNS: ClassVar[dict[str, tuple[str, Callable[[float], str]]]] = {
        "calls": ("calls", str),
        "seconds": ("in calls", lambda seconds: _duration(seconds)),
        "stalls": ("stalls", str),
        "stalled_seconds": ("stalled", lambda seconds: f"{seconds:.2f} s"),
        "p999_seconds": ("99.9%", lambda seconds: _duration(seconds)),
        "resident_bytes": ("resident", lambda nbytes: f"{nbytes / 1e6:.0f} MB"),
    }

    def row(self, number: int, result: Result) -> str:
        lines = [self._line(f"{number}/{self._total}", result.name, self._served(result, OURS))]
        lines += [self._line("", f"  {title(p)}", self._served(result, p)) for p in self._peers]
        return "\n".join(lines)

    def _rivals(self) -> list[str]:
        """Return none, since a process that runs out of time has served other calls than a peer."""
        return []

    def _means(self, results: Sequence[Result]) -> list[str]:
        return []

    def _titles(self) -> list[str]:
        return [heading for heading, _ in self._COLUMNS.values()]

    def _served(self, result: Result, contender: str) -> list[str]:
        figures = result.figures.get(contender, {})
        columns = self._COLUMNS.items()
        return [show(figures[key]) if key in figures else "-" for key, (_, show) in columns]


def title(contender: str) -> str:
    return TITLES.get(contender, contender)


def _duration(seconds: float) -> str:
    if seconds >= 10:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def _mean_rate(results: Sequence[Result], contender: str) -> str:
    rates = [rate for result in results if (rate := result.gigabytes_per_second(contender))]
    return f"{statistics.geometric_mean(rates):.1f}" if rates else "-"
