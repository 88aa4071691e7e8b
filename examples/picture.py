"""Draw what a demo prints in a terminal, for the README. It needs Pillow and the font DejaVu Sans Mono.

python examples/picture.py review docs/review.png
"""

import os
import pty
import re
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

COLUMNS, FONT_SIZE, ROW_HEIGHT, MARGIN = 100, 20, 26, 28
BACKGROUND, TEXT = "#0d1117", "#e6edf3"
COLOURS = {"2": "#9198a1", "31": "#ff7b72", "32": "#56d364", "33": "#e3b341", "35": "#d2a8ff", "36": "#56d4dd"}


def printed(demo: str) -> list[str]:
    """The demo's stdout. Its progress goes to stderr, and is left out."""
    ours, terminal = pty.openpty()
    subprocess.run(["stty", "cols", str(COLUMNS)], stdin=terminal, check=True)
    output = b""
    with subprocess.Popen([sys.executable, Path(__file__).parent / demo / "run.py"], stdout=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # this is how Linux reports that the demo has ended
            while chunk := os.read(ours, 1 << 16):
                output += chunk
    if process.returncode:
        sys.exit(process.returncode)
    rows = []
    for line in output.decode().strip().splitlines():
        if len(line) > COLUMNS and "\x1b" not in line:  # the command wraps its styled lines itself
            rows += textwrap.wrap(line, COLUMNS, subsequent_indent="    ", break_on_hyphens=False)
        else:
            rows.append(line)
    return rows


def draw(rows: list[str]) -> Image.Image:
    plain, bold = (ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", FONT_SIZE) for weight in ("", "-Bold"))
    cell = plain.getlength("m")
    image = Image.new("RGB", (int(COLUMNS * cell) + 2 * MARGIN, len(rows) * ROW_HEIGHT + 2 * MARGIN), BACKGROUND)
    pen = ImageDraw.Draw(image)
    for number, row in enumerate(rows):
        x = MARGIN
        for style, text in re.findall(r"(?:\x1b\[([\d;]*)m)?([^\x1b]*)", row):
            codes = style.split(";")
            colour = next((COLOURS[code] for code in codes if code in COLOURS), TEXT)
            pen.text((x, MARGIN + number * ROW_HEIGHT), text, colour, bold if "1" in codes else plain)
            x += len(text) * cell
    return image


if __name__ == "__main__":
    draw(printed(sys.argv[1])).quantize(32, Image.Quantize.MAXCOVERAGE).save(sys.argv[2], optimize=True)
