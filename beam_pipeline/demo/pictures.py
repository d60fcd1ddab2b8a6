"""Draws the demo's pictures.

Anyone can name their subjects, so a wrong label, a swapped channel or a flipped axis shows at a glance.
"""

from random import Random

from PIL import Image, ImageDraw

_RANDOM_COLOUR = "random"  # Stands for one of _SUBJECT_COLOURS, chosen anew for each picture.
_SUBJECT_COLOURS = ("#e5484d", "#f2913d", "#f5c636", "#9d5bd2", "#ec6fa8")
_SKY_COLOURS = ("#bfe3f7", "#a5d4f2", "#d6ecf5", "#fbe3c8")
_GRASS, _LEAF, _WOOD, _SEA, _DARK, _WHITE = "#7cbf6b", "#2f8a4c", "#7a4e2d", "#3d8fd1", "#2b3040", "#ffffff"
_SIZES = ((320, 240), (240, 320), (300, 300), (360, 260))
_OVERSAMPLING = 3  # Pillow draws without antialiasing.

# A method of ImageDraw, a colour, and x, y pairs on a square of 100 by 100.
_Shape = tuple[str, str, tuple[int, ...]]


def _subject(ground: str, horizon: int, *shapes: _Shape) -> tuple[str, int, tuple[_Shape, ...]]:
    """How to draw one class: its shapes, in front of a sky and a ground of this colour that starts at y = `horizon`."""
    return ground, horizon, shapes


def _disc(colour: str, x: int, y: int, radius: int) -> _Shape:
    return "ellipse", colour, (x - radius, y - radius, x + radius, y + radius)


SUBJECTS = {
    "balloon": _subject(
        _GRASS,
        105,
        ("polygon", _DARK, (49, 66, 51, 66, 54, 100, 52, 100)),
        ("polygon", _RANDOM_COLOUR, (50, 60, 44, 71, 56, 71)),
        ("ellipse", _RANDOM_COLOUR, (23, 0, 77, 66)),
        ("ellipse", _WHITE, (34, 12, 42, 26)),
    ),
    "boat": _subject(
        _SEA,
        78,
        ("rectangle", _WOOD, (49, 2, 52, 76)),
        ("polygon", _WHITE, (47, 10, 47, 68, 12, 68)),
        ("polygon", _RANDOM_COLOUR, (54, 4, 54, 68, 90, 68)),
        ("polygon", _WOOD, (4, 73, 96, 73, 80, 92, 20, 92)),
    ),
    "car": _subject(
        "#9299a3",
        70,
        ("polygon", _RANDOM_COLOUR, (2, 76, 2, 54, 18, 50, 30, 28, 66, 28, 80, 50, 98, 56, 98, 76)),
        ("polygon", _WHITE, (25, 50, 34, 34, 46, 34, 46, 50)),
        ("polygon", _WHITE, (51, 50, 51, 34, 63, 34, 73, 50)),
        *(_disc(colour, x, 76, radius) for x in (25, 75) for colour, radius in ((_DARK, 12), (_WHITE, 4))),
    ),
    "fish": _subject(
        _SEA,
        -10,
        ("polygon", _RANDOM_COLOUR, (66, 50, 98, 26, 92, 50, 98, 74)),
        ("polygon", _RANDOM_COLOUR, (30, 32, 52, 14, 58, 34)),
        ("ellipse", _RANDOM_COLOUR, (4, 27, 78, 73)),
        _disc(_WHITE, 22, 45, 6),
        _disc(_DARK, 21, 45, 3),
    ),
    "flower": _subject(
        _GRASS,
        88,
        ("rectangle", _LEAF, (48, 40, 52, 98)),
        ("ellipse", _LEAF, (51, 70, 78, 81)),
        *(_disc(_RANDOM_COLOUR, x, y, 13) for x, y in ((50, 14), (69, 28), (62, 50), (38, 50), (31, 28))),
        _disc(_WOOD, 50, 34, 10),
    ),
    "house": _subject(
        _GRASS,
        80,
        ("rectangle", "#fff6e0", (16, 44, 84, 92)),
        ("rectangle", _WOOD, (68, 12, 77, 36)),
        ("polygon", _RANDOM_COLOUR, (4, 46, 50, 6, 96, 46)),
        ("rectangle", _WOOD, (26, 60, 44, 92)),
        ("rectangle", _SEA, (55, 58, 74, 75)),
    ),
    "snowman": _subject(
        "#dde6f0",
        84,
        _disc(_WHITE, 50, 73, 26),
        _disc(_WHITE, 50, 34, 18),
        ("rectangle", _RANDOM_COLOUR, (35, 47, 65, 54)),
        ("polygon", _DARK, (31, 21, 31, 17, 39, 17, 39, 1, 61, 1, 61, 17, 69, 17, 69, 21)),
        ("polygon", "#f07f1e", (50, 34, 72, 38, 50, 41)),
        *(_disc(_DARK, x, y, 2) for x, y in ((43, 29), (56, 29), (50, 65), (50, 77))),
    ),
    "tree": _subject(
        _GRASS,
        84,
        ("rectangle", _WOOD, (44, 50, 56, 96)),
        *(_disc(_LEAF, x, y, 23) for x, y in ((50, 25), (31, 46), (69, 46))),
        *(_disc(_RANDOM_COLOUR, x, y, 4) for x, y in ((46, 18), (26, 46), (56, 38), (74, 52))),
    ),
}


def draw(name: str, chance: Random) -> Image.Image:
    """Draws one of `SUBJECTS`. `chance` chooses the picture's size, and the subject's size, place and colour."""
    ground, horizon, shapes = SUBJECTS[name]
    paint = chance.choice(_SUBJECT_COLOURS)
    width, height = (side * _OVERSAMPLING for side in chance.choice(_SIZES))
    scale = min(width, height) * chance.uniform(0.55, 0.72) / 100
    left, top = (side / 2 - scale * chance.uniform(43, 57) for side in (width, height))
    image = Image.new("RGB", (width, height), chance.choice(_SKY_COLOURS))
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, top + horizon * scale, width, height), ground)
    for method, colour, numbers in shapes:
        points = [(left + x * scale, top + y * scale) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]
        getattr(canvas, method)(points, fill=paint if colour == _RANDOM_COLOUR else colour)
    return image.reduce(_OVERSAMPLING)
