"""Reads a split with each training library, as docs/reading.md says, and prints what it got as JSON.

It runs in PyTorch's environment: `python trainers.py NAME FOLDER`. An image is reported by the CRC-32 of its pixels.
"""

import json
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np


def seen(examples):
    return [[zlib.crc32(np.asarray(image).tobytes()), int(label)] for image, label in examples]


def through_timms_loader(dataset):
    """The labels, and each image's mean, as a validation loop gets them."""
    from timm.data import create_loader

    loader = create_loader(
        dataset, (3, 32, 32), 4, mean=(0, 0, 0), std=(1, 1, 1), num_workers=0, persistent_workers=False, device="cpu",
        use_prefetcher=False, crop_pct=1.0, crop_mode="squash",
    )  # fmt: skip
    return [[255 * float(image.mean()), int(label)] for batch in loader for image, label in zip(*batch, strict=True)]


def with_webdataset(out):
    import webdataset

    shards = sorted(map(str, Path(out).glob("webdataset/validation-*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple("jpg;png", "cls", "json"))
    return {"examples": seen(sample[:2] for sample in samples), "first": samples[0][2]}


def with_datasets(out):
    import datasets

    splits = datasets.load_dataset(f"{out}/parquet")
    first = {key: value for key, value in splits["validation"][0].items() if key != "image"}
    return {
        "examples": seen((row["image"].convert("RGB"), row["label"]) for row in splits["validation"]),
        "names": splits["validation"].features["label"].names,
        "sizes": splits.num_rows,
        "first": first,
    }


def with_timm(out):
    import torch
    from timm.data import create_dataset, create_loader

    from beam_pipeline import readers

    datasets = {
        "wds": create_dataset("wds/imagenet_beam", f"{out}/webdataset", split="validation"),
        "hfds": create_dataset(f"hfds/{out}/parquet", None, split="validation"),
        "ShardDataset": readers.ShardDataset(out, "validation"),
    }
    training = create_loader(
        readers.ShardDataset(out, "validation"),
        (3, 32, 32),
        4,
        is_training=True,
        num_workers=1,
        device=torch.device("cpu"),
    )
    return {
        "examples": {name: seen(dataset) for name, dataset in datasets.items()},
        "batches": {name: through_timms_loader(dataset) for name, dataset in datasets.items()},
        "training": sorted(int(label) for _, labels in training for label in labels),
    }


def with_tensorflow(out):
    """What needs TFDS. It lies in the package's environment, which is searched last."""
    sys.path.append(sys.argv[3])
    import grain
    import tensorflow_datasets as tfds
    from timm.data import create_dataset

    dataset = create_dataset("tfds/imagenet_beam", f"{out}/tfds", split="validation")
    source = tfds.data_source("imagenet_beam", split="validation", data_dir=f"{out}/array-record")
    return {
        "timm": seen(dataset),
        "batches": through_timms_loader(dataset),
        "grain": seen((item["image"], item["label"]) for item in grain.MapDataset.source(source)),
    }


def with_dali(out):
    from nvidia.dali import fn, pipeline_def, tfrecord

    shards, tars = sorted(Path(out).glob("validation-*")), sorted(Path(out).glob("webdataset/validation-*.tar"))
    features = {
        "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }

    @pipeline_def(batch_size=1, num_threads=1, device_id=None)
    def both():
        indexes = [f"{out}/dali/{shard.name}.idx" for shard in shards]
        record = fn.readers.tfrecord(path=list(map(str, shards)), index_path=indexes, features=features, name="shards")
        image, label = fn.readers.webdataset(paths=list(map(str, tars)), ext=["jpg;png", "cls"])
        return fn.decoders.image(record["image/encoded"]), record["image/class/label"], fn.decoders.image(image), label

    pipeline = both()
    pipeline.build()
    rows = [[np.array(batch[0]) for batch in pipeline.run()] for _ in range(pipeline.epoch_size("shards"))]
    return {
        "tfrecord": seen((image, label[0] - 1) for image, label, _, _ in rows),
        "webdataset": seen((image, label.tobytes()) for _, _, image, label in rows),
    }


def with_class_folders(out):
    """What each reader gives for the two splits, and the loss before and after a training step."""
    import datasets
    import timm.data
    import torch
    import torchvision

    root, found = f"{out}/imagefolder", {}
    loaded = datasets.load_dataset("imagefolder", data_dir=root)
    for split, folder in (("train", f"{root}/train"), ("validation", f"{root}/val")):
        options = {"class_map": f"{folder}.class_map.txt"} if split == "validation" else {}
        found[split] = {
            "torchvision": seen(torchvision.datasets.ImageFolder(folder, allow_empty=split == "validation")),
            "timm": seen(timm.data.create_dataset("", root, split=split, **options)),
            "datasets": seen((row["image"], row["label"]) for row in loaded[split]),
        }
    training = torchvision.datasets.ImageFolder(f"{root}/train", torchvision.transforms.ToTensor())
    images, labels = next(iter(torch.utils.data.DataLoader(training, batch_size=len(training))))
    torch.manual_seed(0)
    model = torch.nn.Linear(images[0].numel(), len(training.classes))
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=1e-4), []
    for _ in range(2):
        losses.append(torch.nn.functional.cross_entropy(model(images.flatten(1)), labels))
        losses[-1].backward()
        optimiser.step()
    return found | {"losses": [loss.item() for loss in losses]}


def pictures_in_every_reader(out):
    """Each reader's images, as lists of RGB pixels."""
    sys.path.append(sys.argv[3])
    import datasets
    import tensorflow_datasets as tfds
    import webdataset
    from nvidia.dali import fn, pipeline_def
    from timm.data import create_dataset

    from beam_pipeline import readers

    tars = sorted(map(str, Path(out).glob("webdataset/validation-*.tar")))

    @pipeline_def(batch_size=1, num_threads=1, device_id=None)
    def dali():
        return fn.decoders.image(fn.readers.webdataset(paths=tars, ext=["jpg;png"], name="tars"))

    pipeline = dali()
    pipeline.build()
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    loaded = tfds.load("imagenet_beam", split="validation", data_dir=f"{out}/tfds", read_config=in_order)
    source = tfds.data_source("imagenet_beam", split="validation", data_dir=f"{out}/array-record")
    images = {
        "ShardDataset": (image for image, _ in readers.ShardDataset(out)),
        "datasets": (row["image"] for row in datasets.load_dataset(f"{out}/parquet", split="validation")),
        "webdataset": (x for (x,) in webdataset.WebDataset(tars, shardshuffle=False).decode("pil").to_tuple("jpg;png")),
        "timm": (x for x, _ in create_dataset("wds/imagenet_beam", f"{out}/webdataset", split="validation")),
        "tfds.load": (item["image"] for item in loaded),
        "tfds.data_source": (item["image"] for item in source),
        "DALI": (pipeline.run()[0][0] for _ in range(pipeline.epoch_size("tars"))),
    }
    return {reader: [np.array(image).tolist() for image in found] for reader, found in images.items()}


def parquet_by_datasets(folder):
    """Writes the class folders in `folder`/images as Parquet, in the ways that `datasets` has."""
    import datasets

    found = datasets.load_dataset("imagefolder", data_dir=f"{folder}/images")["train"]
    embedded = found.with_format("arrow").map(datasets.table.embed_table_storage, batched=True)
    for number in range(2):
        embedded.shard(2, number).to_parquet(f"{folder}/hub/data/validation-0000{number}-of-00002.parquet")
    return found.features["label"].names


def with_lines_of_info(file):
    """Runs each line of Python in a JSON file, and counts the examples that it gives."""
    sys.path.append(sys.argv[3])  # TensorFlow and TFDS come from the main environment.
    import datasets
    import tensorflow_datasets as tfds
    import torchvision
    import webdataset

    import beam_pipeline.readers

    names = {module.__name__: module for module in (beam_pipeline, datasets, np, torchvision, webdataset, zipfile)}
    names["tfds"] = tfds
    return [len(list(_examples_in(eval(line, names)))) for line in json.loads(Path(file).read_text())]


def _examples_in(opened):
    if isinstance(opened, zipfile.ZipFile):
        return json.loads(opened.read("dataset.json"))["labels"]
    if isinstance(opened, np.lib.npyio.NpzFile):
        opened = tuple(opened.values())
    return zip(*opened, strict=True) if isinstance(opened, tuple) else opened


def splits_by_datasets(parent):
    """For each output in the folder `parent`: the class names and the labels of each split."""
    import datasets

    found = {out.name: datasets.load_dataset(f"{out}/parquet") for out in Path(parent).iterdir()}
    return {
        name: {split: [rows.features["label"].names, list(rows["label"])] for split, rows in splits.items()}
        for name, splits in found.items()
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
