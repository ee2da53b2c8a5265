"""Draws docs/night.svg: `orca top` during a backlog of real Claude Code workers, answered by the mock model."""

import html
import itertools
import time

import pyte

from rig.model import Hold, Step, sh
from rig.terminal import Terminal
from rig.wire import Call
from rig.world import PROJECT, World

CELL = (8.43, 17)
COLOURS = {"black": "1b1e24", "red": "e06c75", "green": "7fbf6a", "brown": "e5c07b", "blue": "61afef"}
# The first of the 256 are the same colours, by the values that pyte gives them.
NUMBERED = {"cd0000": "red", "00cd00": "green", "cdcd00": "brown", "00cdcd": "cyan"}
COLOURS |= {"magenta": "c678dd", "cyan": "56b6c2", "white": "d7dae0"}
COLOURS |= {value: COLOURS[name] for value, name in NUMBERED.items()}


def svg(ansi: str, size: tuple[int, int]) -> str:
    screen = pyte.Screen(*size)
    pyte.Stream(screen).feed(ansi.rstrip("\n").replace("\n", "\r\n"))
    shapes = []
    for y in range(size[1]):
        x = 0
        cells = (screen.buffer[y][column] for column in range(size[0]))
        for (fg, bg, bold, reverse), run in itertools.groupby(
            cells, lambda cell: (cell.fg, cell.bg, cell.bold, cell.reverse)
        ):
            text = "".join(cell.data for cell in run)
            ink, paper = (
                COLOURS.get(name.replace("bright", "").replace("default", plain), name)
                for name, plain in ((fg, "white"), (bg, "black"))
            )
            ink, paper = (paper, ink) if reverse else (ink, paper)
            if paper != COLOURS["black"]:
                shapes.append(
                    f'<rect x="{x * CELL[0]:.1f}" y="{y * CELL[1]}" width="{len(text) * CELL[0]:.1f}" height="{CELL[1]}" fill="#{paper}"/>'
                )
            if text.strip():
                weight, glyphs = ' font-weight="bold"' * bold, html.escape(text.strip().replace(" ", "\xa0"))
                place = f'x="{(x + len(text) - len(text.lstrip())) * CELL[0]:.1f}" y="{y * CELL[1] + 13}"'
                shapes.append(f'<text {place} fill="#{ink}"{weight}>{glyphs}</text>')
            x += len(text)
    box = f'viewBox="0 0 {size[0] * CELL[0]:.0f} {size[1] * CELL[1]}" font-family="Menlo, DejaVu Sans Mono, monospace" font-size="14"'
    paper = f'<rect width="100%" height="100%" fill="#{COLOURS["black"]}"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {box}>', paper, *shapes, "</svg>\n"])


def main() -> None:
    def work(file: str, text: str, report: str) -> Call:
        return sh(f"echo '{text}' > {file} && orca done '{report}'")

    items: dict[str, list[Step]] = {
        "Add CSV export": [work("csv.py", "SEPARATOR = 44", "Added; tests pass")],
        "Speed up the index": [work("index.py", "CACHED = True", "Cached; tests pass")],
        "Drop the old login page": [work("login.py", "OLD = None", "Dropped")],
        "Fix the date parser": [work("dates.py", "def parse(:", "All tests pass"), "Reported.", Hold(streaming=False)],
        "Rename the settings file": [sh("orca ask human 'Keep reading the old name too?' --options yes,no")],
        "Paginate the orders list": [Hold(streaming=False)],
        "Document the export": [],
    }
    with World(real=True, folder="home/shop") as w:
        for title, steps in items.items():
            w.model.on(f"]\n{title}", *steps)
        w.commit({"TODO.md": "".join(f"- [ ] {title}\n" for title in items), "shop.py": ""})
        w.git("config", "orca.check", "python3 -m compileall -q .")
        w.model.on("]\nDocument the export", Hold(streaming=False))
        w.say("backlog", "TODO.md", "--agent", "claude", "-n", 3, "--detach")
        size = (110, 25)
        terminal = Terminal(w, "orca", "top", size=size)
        for pattern in ("3 landed", "sent back", "1 for you", r"working .*Document the export"):
            terminal.sees(pattern)
        time.sleep(8)
        terminal.press("g")
        terminal.sees(r"2\. no")
        (PROJECT / "docs/night.svg").write_text(svg(terminal.screen("-e", "-N"), size))


if __name__ == "__main__":
    main()
