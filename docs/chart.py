"""Prints the README's chart, from the table in measurements.md."""

from pathlib import Path

JOBS = {
    "index, whole process": "Index 2,000 passages",
    "one search, new process": "One search, new process",
    "warm search": "Warm search",
}
PANEL, LABEL, LONGEST, ROW, TOP = 290, 62, 150, 24, 34


def table():
    page = Path(__file__).with_name("measurements.md").read_text("utf-8")
    lines = page[page.index("| granite-small") :].split("\n\n")[0].splitlines()
    (_, *engines, _), *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {job: dict(zip(engines, cells, strict=False)) for job, *cells in rows if job in JOBS}


def panel(left, title, figures):
    times = {engine: float(figure.split()[0]) for engine, figure in figures.items()}
    yield f'<text x="{left}" y="22" font-weight="bold">{title}</text>'
    for row, engine in enumerate(sorted(times, key=times.get)):
        top, length = TOP + row * ROW, round(LONGEST * times[engine] / max(times.values()))
        colour = "#1f6feb" if engine == "retr" else "#afb8c1"
        yield f'<text x="{left}" y="{top + 14}">{engine}</text>'
        yield f'<rect x="{left + LABEL}" y="{top}" width="{length}" height="18" fill="{colour}"/>'
        yield f'<text x="{left + LABEL + length + 6}" y="{top + 14}">{figures[engine]}</text>'


size = f'width="{len(JOBS) * PANEL + 12}" height="{TOP + 5 * ROW + 6}"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">')
print(f'<rect {size} rx="6" fill="white"/>')
for number, (job, figures) in enumerate(table().items()):
    print("\n".join(panel(12 + number * PANEL, JOBS[job], figures)))
print("</svg>")
