"""The chart of docs/performance.md."""

from collections.abc import Sequence
from html import escape
from math import floor, log10

_LEFT, _WIDTH, _ROW = 400, 380, 30


def ratios(rows: Sequence[tuple[str, float, float]]) -> str:
    """A bar for each (work, ratio, target), on a logarithmic axis."""
    powers = [floor(log10(value)) for _, *values in rows for value in values]
    lowest, highest = min(powers), max(powers) + 1
    bottom = 40 + _ROW * len(rows)

    def x(ratio: float) -> float:
        return round(_LEFT + _WIDTH * (log10(ratio) - lowest) / (highest - lowest), 1)

    shapes = [
        '<text x="12" y="22" font-weight="bold">Ratio to the peer or baseline (the dark mark is the target)</text>'
    ]
    for power in (10**n for n in range(lowest, highest + 1)):
        shapes.append(f'<path d="M{x(power)} 36V{bottom}" stroke="#d0d5dc"/>')
        shapes.append(f'<text x="{x(power)}" y="{bottom + 16}" text-anchor="middle">{power:,}x</text>')
    for index, (work, ratio, target) in enumerate(rows):
        y = 44 + _ROW * index
        shapes.append(f'<text x="{_LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(work)}</text>')
        shapes.append(
            f'<rect x="{_LEFT}" y="{y}" width="{x(ratio) - _LEFT:.1f}" height="18" fill="#4c8dd6"/>'
        )
        shapes.append(f'<path d="M{x(target)} {y - 3}v24" stroke="#1c2430" stroke-width="2"/>')
        shapes.append(f'<text x="{max(x(ratio), x(target)) + 6:.1f}" y="{y + 13}">{ratio:.1f}x</text>')
    size = f'width="{_LEFT + _WIDTH + 60}" height="{bottom + 28}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1c2430">',
            f'<rect {size} fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
