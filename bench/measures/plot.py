"""The README's picture: each time that has a target, as a ratio to its baseline."""

from html import escape

from .rows import MPI_NAMES, Results

COLOURS = {"mpich": "#0072b2", "openmpi": "#e69f00"}
LEFT, SPAN, RIGHT, TOP, PITCH, BAR = 580, 360, 60, 46, 32, 11


def _text(x: float, y: float, words: str, anchor: str = "start", size: int = 12, colour: str = "#222") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}" fill="{colour}">'
            f"{escape(words.replace('`', ''))}</text>")


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def svg(results: Results) -> str:
    shown = [rows for rows in results.values() if all(r.target and r.kind == "time" for r in rows.values())]
    scale = SPAN / max([1.5, *(row.figure for rows in shown for row in rows.values())])
    width, height = LEFT + SPAN + RIGHT, TOP + PITCH * len(shown) + 6
    parts = [_box(0, 0, width, height, "#fff"), _text(12, 22, "Time with ckptpmpi ÷ baseline", size=14)]
    for index, (mpi, name) in enumerate(MPI_NAMES.items()):
        x = width - 190 + 90 * index
        parts += [_box(x, 12, BAR, BAR, COLOURS[mpi]), _text(x + BAR + 5, 22, name)]
    for index, rows in enumerate(shown):
        y = TOP + PITCH * index
        first = next(iter(rows.values()))
        parts += [_text(LEFT - 10, y + 10, first.name, "end"),
                  _text(LEFT - 10, y + 22, f"against {first.baseline_name}", "end", 10, "#666")]
        for place, (mpi, row) in enumerate(rows.items()):
            top = y + (BAR + 1) * place
            parts += [_box(LEFT, top, row.figure * scale, BAR, COLOURS[mpi]),
                      _text(LEFT + max(row.figure, 1) * scale + 5, top + 10, row.show(row.figure), size=11)]
    parts += [_box(LEFT + scale, TOP - 6, 1, height - TOP, "#222"),
              _text(LEFT + scale, TOP - 10, "baseline", "middle", 10)]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
                      f'width="{width}" font-family="sans-serif">', *parts, "</svg>\n"])
