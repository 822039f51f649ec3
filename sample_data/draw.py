"""Draws the pictures in this folder: `python sample_data/draw.py`."""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw

PER_CLASS = 9
SMOOTHING = 4
SKIES = ["#bfe3f7", "#ffe3c2", "#d9d4f5", "#cdf0e4", "#fbd5dd"]
PAINTS = ["#e2504a", "#f29d38", "#3f78c9", "#8c5bc4", "#e86aa6", "#1f9e8f"]


class Pen:
    """Draws in a unit square, centred in the picture and resting near its bottom."""

    def __init__(self, image):
        self.draw = ImageDraw.Draw(image)
        self.side = min(image.size) * 0.92
        self.left, self.top = (image.width - self.side) / 2, image.height * 0.97 - self.side

    def at(self, *points):
        return [(self.left + x * self.side, self.top + y * self.side) for x, y in points]

    def shape(self, colour, *points):
        self.draw.polygon(self.at(*points), colour)

    def box(self, colour, x0, y0, x1, y1):
        self.draw.rectangle(self.at((x0, y0), (x1, y1)), colour)

    def oval(self, colour, x, y, rx, ry=None):
        ry = ry or rx
        self.draw.ellipse(self.at((x - rx, y - ry), (x + rx, y + ry)), colour)


def house(pen, paint):
    pen.box("#6b4a3a", 0.64, 0.18, 0.73, 0.4)
    pen.box("#fff6e3", 0.18, 0.45, 0.82, 0.92)
    pen.shape(paint, (0.08, 0.47), (0.5, 0.1), (0.92, 0.47))
    pen.box("#6b4a3a", 0.28, 0.62, 0.44, 0.92)
    for x in (0.54, 0.65):
        for y in (0.57, 0.68):
            pen.box("#4d8fd1", x, y, x + 0.09, y + 0.09)


def boat(pen, paint):
    pen.box("#5a4032", 0.49, 0.06, 0.515, 0.76)
    pen.shape("#ffffff", (0.47, 0.12), (0.47, 0.68), (0.14, 0.68))
    pen.shape(paint, (0.535, 0.08), (0.535, 0.68), (0.88, 0.68))
    pen.shape("#7a4b32", (0.08, 0.73), (0.92, 0.73), (0.76, 0.92), (0.24, 0.92))
    for x in (0.35, 0.5, 0.65):
        pen.oval("#ffe9a8", x, 0.82, 0.028)


def flower(pen, paint):
    pen.box("#2f7d3b", 0.48, 0.4, 0.52, 0.97)
    pen.oval("#2f7d3b", 0.63, 0.78, 0.13, 0.045)
    pen.oval("#2f7d3b", 0.37, 0.85, 0.13, 0.045)
    for angle in (turn * math.tau / 7 for turn in range(7)):
        pen.oval(paint, 0.5 + 0.2 * math.cos(angle), 0.36 + 0.2 * math.sin(angle), 0.1)
    pen.oval("#ffd84d", 0.5, 0.36, 0.12)


def cat(pen, paint):
    for side in (-1, 1):
        pen.shape(paint, (0.5 + side * 0.36, 0.5), (0.5 + side * 0.33, 0.1), (0.5, 0.38))
    pen.oval(paint, 0.5, 0.6, 0.39, 0.33)
    for side in (-1, 1):
        pen.oval("#ffffff", 0.5 + side * 0.15, 0.53, 0.075)
        pen.oval("#222222", 0.5 + side * 0.15, 0.53, 0.025, 0.06)
        for y in (0.64, 0.72, 0.8):
            whisker = pen.at((0.5 + side * 0.12, 0.71), (0.5 + side * 0.47, y))
            pen.draw.line(whisker, "#222222", SMOOTHING)
    pen.shape("#222222", (0.45, 0.65), (0.55, 0.65), (0.5, 0.72))


def picture(subject, luck):
    size = luck.randrange(96, 200), luck.randrange(96, 150)
    width, height = (length * SMOOTHING for length in size)
    image = Image.new("RGB", (width, height), luck.choice(SKIES))
    pen = Pen(image)
    pen.draw.circle((luck.choice([0.12, 0.88]) * width, height * 0.15), height * 0.08, "#fff3a0")
    pen.draw.rectangle(
        (0, height * 0.8, width, height), "#3b86c4" if subject is boat else "#86c46b"
    )
    subject(pen, luck.choice(PAINTS))
    return image.resize(size, Image.Resampling.LANCZOS)


if __name__ == "__main__":
    luck = random.Random(0)
    for subject in (boat, cat, flower, house):
        folder = Path(__file__).parent / subject.__name__
        folder.mkdir(exist_ok=True)
        for number in range(PER_CLASS):
            suffix = "jpg" if number % 3 == 2 else "png"
            picture(subject, luck).save(folder / f"{number}.{suffix}", quality=92)
