"""Draws speed ratios as an SVG bar chart on a logarithmic axis."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

COLOURS = ["#1f6fb2", "#e08a1e"]
LEFT, TOP, ROW, OCTAVE = 130, 44, 20, 56


def text(x: float, y: float, content: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{content}</text>'


def draw(rivals: Sequence[str], rows: Mapping[str, Sequence[float]]) -> str:
    """Each row has one ratio for each rival. A bar goes from 1x to its ratio."""
    octaves = [0.0, *(math.log2(ratio) for ratios in rows.values() for ratio in ratios)]
    low, high = math.floor(min(octaves)), math.ceil(max(octaves))
    origin, width, height = LEFT - low * OCTAVE, LEFT + (high - low) * OCTAVE + 30, TOP + ROW * len(rows) + 8
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"']
    parts += ['font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>']
    parts += [text(LEFT + 200 * i, 16, f"Speed against {name}", "start", COLOURS[i]) for i, name in enumerate(rivals)]
    for octave in range(low, high + 1):
        x, colour = origin + octave * OCTAVE, "#ddd" if octave else "#222"
        parts += [f'<path d="M{x} {TOP - 4}V{height}" stroke="{colour}"/>', text(x, TOP - 8, f"{2.0**octave:g}x")]
    for index, (name, ratios) in enumerate(rows.items()):
        y = TOP + ROW * index
        parts.append(text(LEFT - 8, y + 12, name, "end"))
        for i, ratio in enumerate(ratios):
            bar = f"M{origin} {y + 4 + 8 * i}h{math.log2(ratio) * OCTAVE:.1f}"
            parts.append(f'<path d="{bar}" stroke="{COLOURS[i]}" stroke-width="7"/>')
    return "\n".join([*parts, "</svg>\n"])
