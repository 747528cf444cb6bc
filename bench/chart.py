"""Draws the figures of `peers.py --json FILE` as an SVG chart, and prints them as a Markdown table.

python chart.py FILE CHART.svg
"""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

Row = dict[str, Any]
COLOURS = ["#9ecae1", "#4292c6", "#08519c"]
LEFT, TOP, WIDTH, BAR, GAP = 200, 64, 520, 11, 9


def grouped(rows: list[Row]) -> dict[str, list[Row]]:
    return {name: [row for row in rows if row["workload"] == name] for name in (row["workload"] for row in rows)}


def speedup(row: Row) -> float:
    return float(row["peer_us"] / row["fusible_us"])


def table(rows: list[Row]) -> str:
    groups = grouped(rows)
    counts = [f"{row['tokens']:,} tokens" for row in next(iter(groups.values()))]
    lines = [["Workload", *counts], ["---"] * (len(counts) + 1)]
    for name, group in groups.items():
        lines.append([name, *(f"**{r['fusible_us']:.1f}** / {r['peer_us']:.1f} / {r['bare_us']:.1f}" for r in group)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def chart(rows: list[Row]) -> str:
    groups = grouped(rows)
    most = math.ceil(max(map(speedup, rows)))
    bottom = TOP + len(rows) * BAR + len(groups) * GAP
    shapes = [text(LEFT, 20, "Speed of Fusible over the best of Inductor's three modes")]
    for place, (row, colour) in enumerate(zip(next(iter(groups.values())), COLOURS, strict=False)):
        shapes.append(f'<rect x="{LEFT + 130 * place}" y="33" width="{BAR}" height="{BAR}" fill="{colour}"/>')
        shapes.append(text(LEFT + 130 * place + 16, 43, f"{row['tokens']:,} tokens"))
    y = TOP
    for name, group in groups.items():
        shapes.append(text(LEFT - 8, y + len(group) * BAR / 2 + 4, name, "end"))
        for place, row in enumerate(group):
            length, colour = WIDTH * speedup(row) / most, COLOURS[place % len(COLOURS)]
            shapes.append(f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR - 1}" fill="{colour}"/>')
            y += BAR
        y += GAP
    for tick in range(most + 1):
        x = LEFT + WIDTH * tick / most
        shapes.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{"#000" if tick == 1 else "#0003"}"/>')
        shapes.append(text(x, bottom + 16, f"{tick}x", "middle"))
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 28}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    rows = json.loads(arguments.figures.read_text())
    arguments.chart.write_text(chart(rows))
    print(table(rows))


if __name__ == "__main__":
    main()
