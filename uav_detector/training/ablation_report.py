"""A paper's rows and claims beside the measured results, as Markdown tables and a plot."""

import math
import statistics
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure
from scipy import stats

from uav_detector.training.papers import Claim
from uav_detector.training.reproduction import RowResult

_SCORES = {"recall": "Recall", "map50_95": "mAP50-95", "map50": "mAP50"}


def format_rows_table(results: Sequence[RowResult], split: str) -> str:
    def format_cells(result: RowResult) -> Iterable[object]:
        row = result.row
        yield f"`{row.recipe.name}`"
        yield f"{result.card.parameters / 1e6:.2f} ({row.parameters})"
        yield f"{result.card.gflops:.1f} ({row.gflops})"
        yield from (f"{result.milliseconds:.1f}", row.fps or "", result.steps or "")
        for score in _SCORES:
            measured_value, paper_value = result.compute_mean(score), getattr(row, score)
            yield (
                ("" if measured_value is None else f"{measured_value:.1f} ")
                + f"({paper_value})" * bool(paper_value)
            ).strip()

    headings = ("Recipe", "Parameters, M", "GFLOPs", "CPU ms", "Paper's GPU FPS", "Steps")
    note = f"The paper's figures are in brackets. Our scores are on `{split}`.\n"
    return f"{_format_table((*headings, *_SCORES.values()), map(format_cells, results))}\n{note}"


def format_claims_table(results: Sequence[RowResult], claims: Sequence[Claim]) -> str:
    """The first row is the baseline. Every row is assumed to have the baseline's variance."""
    rows = {result.row.recipe.name: result for result in results}
    baseline_scores = [run["map50"] for run in results[0].runs]

    def format_cells(claim: Claim) -> Iterable[object]:
        before, after = rows[claim.before], rows[claim.after]
        paper_value, score_before, score_after = (
            after.row.map50 - before.row.map50,
            *(result.compute_mean("map50") for result in (before, after)),
        )
        if score_before is None or score_after is None:
            return claim.change, f"{paper_value:+.1f}", "", "not trained"
        significance = "unknown"
        if len(baseline_scores) > 1:
            margin = stats.t.ppf(0.975, len(baseline_scores) - 1) * statistics.stdev(
                baseline_scores
            )
            margin *= math.sqrt(1 / len(before.runs) + 1 / len(after.runs))
            direction = (
                "yes" if (score_after - score_before) * paper_value > 0 else "yes, opposite sign"
            )
            significance = (
                f"{direction if abs(score_after - score_before) > margin else 'no'} (±{margin:.1f})"
            )
        return (
            claim.change,
            f"{paper_value:+.1f}",
            f"{score_after - score_before:+.1f}",
            significance,
        )

    table = _format_table(
        ("Change", "Paper's gain", "Measured gain", "Significant"), map(format_cells, claims)
    )
    if len(baseline_scores) < 2:
        return f"{table}\nSignificance is unknown until the baseline is trained with two seeds.\n"
    listed_scores = ", ".join(f"{score:.1f}" for score in baseline_scores)
    return (
        f"{table}\nGains are in mAP50. The baseline's seeds score {listed_scores}, and the "
        "margins are the 95% intervals of Student's t from their standard deviation.\n"
    )


def plot_accuracy_by_latency(results: Sequence[RowResult], split: str) -> Figure:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="ms at 640 x 640, on the CPU", ylabel=f"mAP50 on {split}")
    for result, marker in zip(results, "osD^v<>PXh*", strict=False):
        if scores := [run["map50"] for run in result.runs]:
            times = [result.milliseconds] * len(scores)
            axes.plot(times, scores, marker=marker, label=result.row.recipe.name)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure


def _format_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    header, *lines = (f"| {' | '.join(map(str, cells))} |\n" for cells in (headings, *rows))
    return f"{header}|---|{'--:|' * (len(headings) - 1)}\n{''.join(lines)}"
