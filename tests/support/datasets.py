"""A small dataset of two splits that a test can edit and rebuild."""

import os
from dataclasses import dataclass, field
from functools import cache

from beam_pipeline.conversion import tasks
from tests.support import files, make, steps

SPLITS = ("train", "validation")
CLASSES = ("ant", "cat", "dog", "elk")


@cache
def image(seed):
    return make.jpeg(seed, size=(12, 10))


@dataclass
class Source:
    """For each split, a tar of images and a list of their classes. `save` writes those that have changed."""

    folder: str
    # By split, then by name: the image and its class.
    splits: dict
    _saved: dict = field(default_factory=dict)

    @staticmethod
    def of(folder, count=24):
        def examples(split, first):
            return {f"{split}_{at:03d}.jpg": (image(first + at), CLASSES[at % 4]) for at in range(count)}

        return Source(str(folder), {split: examples(split, 1000 * at) for at, split in enumerate(SPLITS)}).save()

    @property
    def config(self):
        tables = {x: {"input": f"{self.folder}/{x}.tar", "label_file": f"{self.folder}/{x}.txt"} for x in self.splits}
        return {"write": "tfrecord", "splits": tables}

    def save(self):
        for split, examples in self.splits.items():
            contents = {
                f"{split}.tar": make.tar({name: data for name, (data, _) in examples.items()}),
                f"{split}.txt": make.label_list((name, label) for name, (_, label) in examples.items()),
            }
            for name, data in contents.items():
                if self._saved.get(name) != data:
                    self._saved[name] = files.get(files.put(f"{self.folder}/{name}", data))
        return self

    def edit(self, split, number, *, data=None, label=None):
        """Gives an image, which may be new, other bytes or another class."""
        name = f"{split}_{number:03d}.jpg"
        before = self.splits[split].get(name, (None, None))
        self.splits[split][name] = (data or before[0], label or before[1])
        return self.save()

    def remove(self, split, *numbers):
        for number in numbers:
            del self.splits[split][f"{split}_{number:03d}.jpg"]
        return self.save()

    def stepper(self, output, **options):
        return steps.Stepper(None, output, **{"config": self.config, "versioned": True} | options)

    def rebuild(self, root, **options):
        return self.stepper(root, **options).finish()

    def build(self, output, **options):
        return self.rebuild(output, versioned=False, **options)


def everything(folder):
    """The content of every file, with the manifests."""
    return {path: files.get(f"{folder}/{path}") for path in files.listing(folder)}


def linked(one, other):
    """The paths that are one file on the disk in both folders, but for the small ones that describe the splits."""
    paths = set(files.listing(one)) & set(files.listing(other))
    same = {path for path in paths if os.path.samefile(f"{one}/{path}", f"{other}/{path}")}
    return {path for path in same if not path.startswith(("meta/", "hashes/"))}


def current(root):
    """The version's folder, as a program finds it that knows only the pointer's first line."""
    return f"{root}/{files.get(f'{root}/LATEST').decode().splitlines()[0]}"


def watch_decoding(monkeypatch):
    """A list that gets the name of each image that is decoded from now on."""
    names, convert_image = [], tasks.convert_image

    def watched(settings, needs, facts, *rest, **named):
        names.append(facts.name)
        return convert_image(settings, needs, facts, *rest, **named)

    monkeypatch.setattr(tasks, "convert_image", watched)
    return names
