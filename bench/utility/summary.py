"""The year as Markdown tables and as a picture."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from report import megabytes, ratio, seconds, table
from utility.weeks import CONTROL, READERS, READS, Week


def markdown(first_sizes: dict[str, int], weeks: Sequence[Week]) -> str:
    """Times are the medians of the first and the last four weeks."""
    early, late = weeks[:4], weeks[-4:]

    def read(what: str, reader: str) -> dict[str, str]:
        def wall(span: Sequence[Week]) -> float:
            return median(week.reads[what, reader].value for week in span)

        def cpu(span: Sequence[Week], reader: str = reader) -> float:
            return median(week.reads[what, reader].cpu_seconds or 0 for week in span)

        return {
            "Read": what,
            "Version": reader,
            "First month": seconds(wall(early)),
            "Last month": seconds(wall(late)),
            "CPU, first": seconds(cpu(early)),
            "CPU, last": seconds(cpu(late)),
            f"CPU against the {CONTROL}": ratio(cpu(late) / cpu(late, CONTROL)),
        }

    def command(name: str) -> dict[str, str]:
        return {
            "Command": name,
            "First month": seconds(median(week.commands[name] for week in early)),
            "Last month": seconds(median(week.commands[name] for week in late)),
            "Slowest week": seconds(max(week.commands[name] for week in weeks)),
        }

    def size(name: str) -> dict[str, str]:
        return {
            "Disk": name,
            "First day": megabytes(first_sizes[name]),
            "Half way": megabytes(weeks[(len(weeks) - 1) // 2].sizes[name]),
            "Last day": megabytes(weeks[-1].sizes[name]),
        }

    last = weeks[-1]
    grown = sum(last.sizes[name] - first_sizes[name] for name in ("Catalog", "Segments"))
    return "\n\n".join(
        [
            table([read(what, reader) for what in READS for reader in READERS[:-1]]),
            table([command(name) for name in last.commands]),
            table([size(name) for name in first_sizes]),
            f"{last.rows_written:,} rows were written, in {last.states:,} states. "
            f"The database grew by {grown / last.rows_written:.0f} bytes for each row.",
        ]
    )


def plot(first_sizes: dict[str, int], weeks: Sequence[Week], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    numbers = range(1, len(weeks) + 1)
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    *read_panels, disk_panel = figure.subplots(2, 2).flat
    for panel, what in zip(read_panels, READS, strict=True):
        for reader in READERS:
            times = [1000 * (week.reads[what, reader].cpu_seconds or 0) for week in weeks]
            style = ("k:",) if reader == CONTROL else ()
            panel.plot(numbers, times, *style, label=reader, linewidth=1.2)
        panel.set(title=what, ylabel="CPU time, ms", ylim=(0, None))
    for (name, first), colour in zip(first_sizes.items(), ["C4", "C5", "C9"], strict=True):
        sizes = [first, *(week.sizes[name] for week in weeks)]
        disk_panel.plot([size / 1e6 for size in sizes], color=colour, label=name.lower())
    disk_panel.set(title="Disk", ylabel="MB", ylim=(0, None))
    for panel in figure.axes:
        panel.set(xlabel="Week", xlim=(0, len(weeks)))
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=read_panels[0].lines, frameon=False, ncols=4, loc="outside upper center")
    disk_panel.legend(frameon=False, loc="upper left")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
