"""Prints figures as the docs hold them."""

from collections.abc import Iterable


def print_table(rows: Iterable[dict[str, object]]) -> None:
    """Each row shows as soon as it is measured. The first one's keys are the heading, and a float gets 3 decimals."""

    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"

    for number, row in enumerate(rows):
        if not number:
            print(line(row), "|---" * len(row) + "|", sep="\n")
        print(line(row.values()), flush=True)
    print()


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{1 if seconds < 0.1 else 0}f} ms"
