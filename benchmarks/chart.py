"""Draws one suite of `python -m jittensor bench --json FILE` as an SVG chart.

python benchmarks/chart.py results.json docs/everyday.svg
python benchmarks/chart.py results.json docs/map.svg --suite map
"""

import argparse
import json
from pathlib import Path
from typing import Any

from jittensor_bench.measure import BEST_PEER, OURS, Result, mean_speedups
from jittensor_bench.report import title
from jittensor_bench.workloads import MAP_DTYPES

OUR_COLOUR, PEER_COLOUR, INK = "#0072b2", "#e69f00", "#333333"
BAR = 0.38


def draw_map(figure: Any, results: list[Result]) -> None:
    """Draw the ratio to a contiguous copy over sizes, in a panel for each dtype."""
    figure.set_size_inches(8, 5.5)
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for dtype, axes in zip(MAP_DTYPES, panels.flat, strict=True):
        for sides, colour in ("even", OUR_COLOUR), ("odd", PEER_COLOUR):
            line = [result for result in results if result.name.startswith(f"{dtype}_{sides}")]
            sizes = [result.nbytes / 2 for result in line]
            ratios = [result.speedup("copy") for result in line]
            axes.semilogx(sizes, ratios, ".-", color=colour, label=f"{sides} sides")
        axes.axhline(1, color=INK, linewidth=0.6)
        axes.axhline(0.5, color=INK, linewidth=0.6, linestyle=":")
        axes.set_title(dtype, fontsize=10)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    figure.supxlabel("bytes of the matrix", fontsize=10)
    figure.supylabel("speed over a contiguous copy", fontsize=10)


def draw_bars(figure: Any, results: list[Result]) -> None:
    """Draw jittensor and the fastest peer as bars, and the contiguous copy as a mark."""

    def rates(contenders: list[Any]) -> list[float]:
        pairs = zip(results, contenders, strict=True)
        return [result.gigabytes_per_second(name) or 0 for result, name in pairs]

    rows, peers = range(len(results)), [result.best_peer for result in results]
    figure.set_size_inches(8, 1.3 + 0.3 * len(results))
    axes = figure.add_subplot()
    ours = axes.barh([r - BAR / 2 for r in rows], rates([OURS] * len(rows)), BAR, color=OUR_COLOUR)
    theirs = axes.barh([r + BAR / 2 for r in rows], rates(peers), BAR, color=PEER_COLOUR)
    copies = axes.scatter(rates(["copy"] * len(rows)), rows, 150, INK, marker="|")
    speedups = [result.speedup(BEST_PEER) for result in results]
    margin = axes.secondary_yaxis("right")
    margin.set_ticks(rows, [f"{s:.1f}x" if s else "" for s in speedups], color=OUR_COLOUR)
    margin.set_ylabel("speed-up over the fastest peer", color=OUR_COLOUR)
    axes.bar_label(theirs, [title(peer or "") for peer in peers], padding=3, fontsize=7)
    axes.set_yticks(rows, [result.name for result in results], fontsize=9)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="GB/s, read plus written")
    axes.spines["top"].set_visible(False)
    labels = [OURS, "fastest peer", "contiguous copy"]
    figure.legend(
        [ours, theirs, copies], labels, loc="outside lower center", ncols=3, frameon=False
    )


def draw(suite: str, results: list[Result], heading: str, path: Path) -> None:
    # asv imports every module here, into environments that have no Matplotlib.
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    (draw_map if suite == "map" else draw_bars)(figure, results)
    figure.suptitle(heading, fontsize=11)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, format="svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="the JSON that bench wrote")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    parser.add_argument("--suite", default="everyday")
    options = parser.parse_args()
    record = json.loads(options.results.read_text())
    suites = {
        name: suite for name, suite in record["suites"].items() if suite["cases"][0]["nbytes"]
    }
    if options.suite not in suites:
        parser.error(f"{options.results} has GB/s for {list(suites)}, not for {options.suite!r}")
    results = [Result(**case) for case in suites[options.suite]["cases"]]
    machine, mean = record["machine"], mean_speedups(results).get(BEST_PEER)
    verdict = f": {mean:.1f}x the fastest peer, as a geometric mean" if mean else ""
    hardware = machine.get("gpu") or f"{machine['cpu']}, {machine['threads']} threads"
    draw(options.suite, results, f"{options.suite}{verdict}\n{hardware}", options.chart)


if __name__ == "__main__":
    main()
