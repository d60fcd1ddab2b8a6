"""Draws the folder that docs/tutorial.md starts from: python examples/messy_photos.py FOLDER"""

import random
import shutil
import sys
from pathlib import Path

from PIL import ExifTags, Image

from beam_pipeline.demo import pictures

folder, chance = Path(sys.argv[1]), random.Random(0)
for subject in ("boat", "car", "house"):
    (folder / subject).mkdir(parents=True)
    for number in range(40):
        pictures.draw(subject, chance).save(folder / subject / f"IMG_{number:04d}.jpg")

sideways = Image.Exif()
sideways[ExifTags.Base.Orientation] = 6
pictures.draw("car", chance).rotate(90, expand=True).save(folder / "car/sideways.jpg", exif=sideways)
pictures.draw("house", chance).save(folder / "house/Screenshot 1.png")
shutil.copy(folder / "boat/IMG_0001.jpg", folder / "boat/IMG_0001 copy.jpg")
(folder / "boat/cut.jpg").write_bytes((folder / "boat/IMG_0002.jpg").read_bytes()[:1000])
(folder / "notes.txt").write_text("Summer, mostly.\n")
(folder / ".DS_Store").write_bytes(b"\0")
