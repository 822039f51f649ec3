"""Laying tiles out on a contact sheet."""

from PIL import Image, ImageDraw, ImageFont

from colout_cli.errors import printable
from colout_cli.reports.tiles import WIDEST, Tile

MARGIN, GAP, PAIR_GAP, LINE, HEADER, NARROWEST = 20, 18, 6, 17, 52, 130
PAPER, INK, FAINT_INK = (255, 255, 255), (28, 32, 40), (104, 112, 126)

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_sheet(title: str, tiles: list[Tile]) -> Image.Image:
    """Rows of tiles, flowing like text."""
    rows: list[list[Tile]] = [[]]
    for tile in tiles:
        if rows[-1] and _row_width([*rows[-1], tile]) > WIDEST + PAIR_GAP:
            rows.append([])
        rows[-1].append(tile)
    width = max(420, *map(_row_width, rows))
    sheet = Image.new("RGB", (width + 2 * MARGIN, HEADER + sum(map(_row_height, rows))), PAPER)
    pen, font = ImageDraw.Draw(sheet), _font(12)
    pen.text((MARGIN, MARGIN - 3), _fitted(title, _font(16), width, keep_end=True), INK, _font(16))
    top = HEADER
    for row in rows:
        left, bottom = MARGIN, top + _picture_height(row)
        for tile in row:
            x = left
            for picture in tile.pictures:
                sheet.paste(picture, (x, bottom - picture.height))
                x += picture.width + PAIR_GAP
            for line, caption in enumerate(tile.captions):
                text = _fitted(caption, font, _width(tile), keep_end=line == 0)
                pen.text(
                    (left, bottom + 4 + line * LINE), text, FAINT_INK if line == 1 else INK, font
                )
            left += _width(tile) + GAP
        top += _row_height(row)
    return sheet


def _width(tile: Tile) -> int:
    return max(NARROWEST, sum(picture.width + PAIR_GAP for picture in tile.pictures) - PAIR_GAP)


def _row_width(row: list[Tile]) -> int:
    return sum(_width(tile) + GAP for tile in row) - GAP


def _picture_height(row: list[Tile]) -> int:
    return max((picture.height for tile in row for picture in tile.pictures), default=0)


def _row_height(row: list[Tile]) -> int:
    return _picture_height(row) + LINE * max((len(tile.captions) for tile in row), default=0) + GAP


def _fitted(text: str, font: Font, width: int, keep_end: bool) -> str:
    text = printable(text[-400:] if keep_end else text[:400])
    while len(text) > 1 and font.getlength(text) > width:
        text = "…" + text[2:] if keep_end else text[:-2] + "…"
    return text


def _font(size: int) -> Font:
    """A system font, which has more letters than Pillow's own."""
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"):
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)
