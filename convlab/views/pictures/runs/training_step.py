"""A training step: its passes one after another, and what each of them costs."""

from itertools import accumulate

from convlab._support.wording import counted
from convlab.simulator.training import TrainingStep
from convlab.views.panels.charts.gauges import figure, figures, phase_colour, phase_legend
from convlab.views.scene import Chart, Patch, Picture, Table, categories, counting

STRENGTH = 0.45
HEADER = ["pass", "method", "tiles", "estimated cycles", "of the step", "temporary bytes"]


def picture(step: TrainingStep) -> Picture:
    total, forward = max(step.cycles, 1), step.runs["forward"]
    rows = [
        [
            name.replace("_", " "),
            run.plan.method,
            f"{run.plan.tiles_used:,}",
            f"{run.cycles:,}",
            f"{run.cycles / total:.0%}",
            f"{run.temp_bytes:,}",
        ]
        for name, run in step.runs.items()
    ]
    if adding := step.cycles - sum(run.cycles for run in step.runs.values()):
        rows.insert(1, ["adding the bias", "", "", f"{adding:,}", f"{adding / total:.0%}", ""])
    return Picture(
        repr(step).strip("<>"),
        figures(
            figure(f"{step.cycles:,} cycles", "estimated, for the whole step"),
            figure(f"{step.cycles / max(forward.cycles, 1):.1f}×", "the forward pass alone"),
            figure(counted(len(step.runs), "convolution"), "each with a plan of its own"),
        ),
        _waterfall(step),
        Table(HEADER, rows, "<<>>>>"),
        legend=phase_legend((part.phase for part in step.trace.steps), STRENGTH),
        caption="The weight gradient ends by updating the weights.",
        invitation="Point at a step for more.",
    )


def _waterfall(step: TrainingStep) -> Chart:
    counts = [len(run.trace.steps) for run in step.runs.values()]
    counts[0] += len(step.trace.steps) - sum(counts)  # adding a bias follows the forward pass
    names = [name.replace("_", " ") for name in step.runs]
    lengths, patches, now = step.trace.step_cycles.tolist(), [], 0
    for row, (stop, count) in enumerate(zip(accumulate(counts), counts)):
        totals = dict.fromkeys(step.trace.steps[stop - count : stop], 0)
        for index in range(stop - count, stop):  # a serial loop repeats its steps
            totals[step.trace.steps[index]] += lengths[index]
        for part, cycles in totals.items():
            note = f"{names[row].capitalize()}: {part.name}, for an estimated {cycles:,} cycles."
            place = (now, now + cycles), (row + 0.1, row + 0.9)
            patches.append(Patch(*place, phase_colour(part.phase), STRENGTH, note, part.name))
            now += cycles
    across, height = counting(now, "estimated cycles", 8), 36 * len(names)
    return Chart("step", across, categories(names), 770, height, patches=patches, left=108)
