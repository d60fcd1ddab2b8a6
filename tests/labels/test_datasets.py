"""Each command under "Other datasets" and "Common layouts" in docs/datasets.md, on a stand-in for its download."""

import gzip
import json
import re
import shlex

import numpy as np
import pytest

from tests.support import files, make, shards, steps
from tests.support.servers import REPOSITORY

IMAGE = make.jpeg(size=(8, 8))
WNIDS = ["n01440764", "n01751748", "n02012849"]
# Three classes with two images each, of which the second is for testing.
SIX = [(at, at // 2, at % 2 == 1) for at in range(6)]
DOCUMENTED = (REPOSITORY / "docs/datasets.md").read_text().partition("## Other datasets")[2]
COMMANDS = dict(re.findall(r"^\| (.+?) \| `(--input .+)` \|$", DOCUMENTED, re.MULTILINE))
STAND_INS = {}


def stand_in(*titles):
    """Registers a function that returns the download's files, and the right labels by the end of the image's name."""
    return lambda function: STAND_INS.update(dict.fromkeys(titles, function))


def images(names):
    return dict.fromkeys(names, IMAGE)


def lines(rows):
    return "".join(f"{row}\n" for row in rows).encode()


def tar_gz(members):
    return gzip.compress(make.tar(members))


def for_testing(names):
    return {names[at]: label for at, label, is_test in SIX if is_test}


@stand_in("ImageNet-100")
def imagenet_100(title):
    train = make.tar({f"{wnid}.tar": make.tar(images([f"{wnid}_1.JPEG"])) for wnid in WNIDS})
    download = {"ILSVRC2012_img_train.tar": train, "imagenet100.txt": lines([WNIDS[2], WNIDS[0]])}
    return download, {f"{WNIDS[2]}_1.JPEG": 0, f"{WNIDS[0]}_1.JPEG": 1}


@stand_in("Tiny ImageNet")
def tiny_imagenet(title):
    members = images(f"val/images/val_{at}.JPEG" for at in range(6)) | images(["test/images/test_0.JPEG"])
    members["val/val_annotations.txt"] = lines(
        f"val_{at}.JPEG\t{WNIDS[x]}\t{at % 3}\t0\t{60 - at}\t63" for at, x, _ in SIX
    )
    for wnid in WNIDS:
        members |= images(f"train/{wnid}/images/{wnid}_{at}.JPEG" for at in range(2))
        members[f"train/{wnid}/{wnid}_boxes.txt"] = lines(f"{wnid}_{at}.JPEG\t{at}\t9\t6{at}\t50" for at in range(2))
    members |= {"wnids.txt": lines(WNIDS[::-1]), "words.txt": lines(f"{wnid}\tthing" for wnid in WNIDS)}
    packed = make.zip_of({f"tiny-imagenet-200/{name}": data for name, data in members.items()})
    return {"tiny-imagenet-200.zip": packed}, {f"val_{at}.JPEG": label for at, label, _ in SIX}


@stand_in("CIFAR-10")
def cifar_10(title):
    batches = {"test_batch.bin": b"\7" + bytes(3072), "data_batch_1.bin": b"\2" + bytes(3072)}
    members = {f"cifar-10-batches-bin/{name}": data for name, data in batches.items()}
    return {"cifar-10-binary.tar.gz": tar_gz(members)}, {"00000.png": 7}


@stand_in("CIFAR-100")
def cifar_100(title):
    members = {"test.bin": b"\3\x48" + bytes(3072), "train.bin": b"\1\2" + bytes(3072)}
    members["fine_label_names.txt"] = lines(f"fine_{at:02d}x" for at in range(100))
    members["coarse_label_names.txt"] = lines(f"coarse_{at:02d}x" for at in range(20))
    members = {f"cifar-100-binary/{name}": data for name, data in members.items()}
    return {"cifar-100-binary.tar.gz": tar_gz(members)}, {"00000.png": 0x48}


SCENES = ["/a/abbey", "/c/church/indoor", "/c/cloister/indoor"]


@stand_in("Places365, validation", "Places365, train")
def places(title):
    validation = {f"Places365_val_{at:08d}.jpg": 2 - label for at, label, _ in SIX}
    train = {f"{SCENES[label]}/{at:08d}.jpg": label for at, label, _ in SIX}
    download = {
        "val_256.tar": make.tar(images(f"val_256/{name}" for name in validation)),
        "train_256_places365standard.tar": make.tar(images(f"data_256{name}" for name in train)),
        "places365_val.txt": make.label_list(validation.items()),
        "categories_places365.txt": lines(f"{scene} {at}" for at, scene in enumerate(SCENES)),
    }
    return download, train if "train" in title else validation


@stand_in("SUN397")
def sun(title):
    names = [f"{SCENES[label]}/sun_{at}.jpg" for at, label, _ in SIX]
    members = images(f"SUN397{name}" for name in names) | {"SUN397/ClassName.txt": lines(SCENES)}
    return {"SUN397.tar.gz": tar_gz(members), "Testing_01.txt": lines(for_testing(names))}, for_testing(names)


@stand_in("iNaturalist")
def inaturalist(title):
    names = [f"train_val2018/{'Aves' if label else 'Fungi'}/{label}/{at}f.jpg" for at, label, _ in SIX]
    document = {
        "images": [{"id": at, "file_name": names[at]} for at, _, is_test in SIX if is_test],
        "annotations": [{"id": at, "image_id": at, "category_id": label} for at, label, is_test in SIX if is_test],
        "categories": [{"id": label, "name": str(label), "supercategory": "Aves"} for label in range(3)],
    }
    return {"train_val2018.tar.gz": tar_gz(images(names)), "val2018.json": json.dumps(document)}, for_testing(names)


@stand_in("CUB-200-2011")
def cub(title):
    classes = ["001.Tern", "002.Auk", "003.Jay"]
    names = [f"{classes[label]}/bird_{at}.jpg" for at, label, _ in SIX]
    members = images(f"images/{name}" for name in names) | {
        "images.txt": lines(f"{at + 1} {name}" for at, name in enumerate(names)),
        "image_class_labels.txt": lines(f"{at + 1} {label + 1}" for at, label, _ in SIX),
        "train_test_split.txt": lines(f"{at + 1} {int(not is_test)}" for at, _, is_test in SIX),
        "bounding_boxes.txt": lines(f"{at + 1} 6.0 {at % 2}.0 25.0 2{at}.0" for at in range(6)),
        "classes.txt": lines(f"{at + 1} {name}" for at, name in enumerate(classes)),
        "parts/part_locs.txt": lines(f"{at + 1} {part} 1.0 2.0 1" for at in range(6) for part in (1, 2)),
    }
    return {"CUB_200_2011.tgz": tar_gz({f"CUB_200_2011/{x}": data for x, data in members.items()})}, for_testing(names)


@stand_in("Food-101")
def food(title):
    dishes = ["pho", "pizza", "ramen"]
    stems = [f"{dishes[label]}/{at}00" for at, label, _ in SIX]
    members = images(f"images/{stem}.jpg" for stem in stems) | {"meta/classes.txt": lines(dishes)}
    for split, ours in (("train", stems[::2]), ("test", stems[1::2])):
        members[f"meta/{split}.txt"] = lines(ours)
        members[f"meta/{split}.json"] = json.dumps({stem.partition("/")[0]: [stem] for stem in ours}).encode()
    packed = tar_gz({f"food-101/{name}": data for name, data in members.items()})
    return {"food-101.tar.gz": packed}, for_testing([f"{stem}.jpg" for stem in stems])


@stand_in("Flowers-102")
def flowers(title):
    names = [f"jpg/image_{at + 1:05d}.jpg" for at in range(6)]
    download = {
        "102flowers.tgz": tar_gz(images(names)),
        "imagelabels.mat": make.matlab({"labels": np.array([label + 1 for _, label, _ in SIX], np.uint8)}),
        "setid.mat": make.matlab({"trnid": [1, 3], "valid": [5], "tstid": [6, 2, 4]}),
    }
    return download, for_testing(names)


@stand_in("Oxford-IIIT Pet")
def pets(title):
    stems = [f"{['Bengal', 'boxer', 'pug'][label]}_{at}" for at, label, _ in SIX]
    rows = [f"{stems[at]} {label + 1} {1 + bool(label)} {max(label, 1)}" for at, label, _ in SIX]
    download = {
        "images.tar.gz": tar_gz(images(f"images/{stem}.jpg" for stem in [*stems, "pug_9"]) | {"images/pug_9.mat": b""}),
        "annotations/list.txt": lines(["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:3", "#SPECIES: 1:Cat 2:Dog", *rows]),
        "annotations/test.txt": lines(rows[1::2]),
    }
    return download, for_testing([f"{stem}.jpg" for stem in stems])


@stand_in("Stanford Dogs")
def dogs(title):
    names = [f"{WNIDS[label]}-dog_{'abc'[label]}/{WNIDS[label]}_{at}.jpg" for at, label, _ in SIX]
    listed = {"file_list": names[1::2], "annotation_list": [name[:-4] for name in names[1::2]], "labels": [1, 2, 3]}
    test_list = make.matlab({key: np.array(values, object) for key, values in listed.items()})
    return {"images.tar": make.tar(images(f"Images/{x}" for x in names)), "test_list.mat": test_list}, for_testing(
        names
    )


@stand_in("Stanford Online Products")
def products(title):
    names = [f"{'mug' if label else 'fan'}_final/11{label}_{at}.JPG" for at, label, _ in SIX]
    rows = [f"{at + 1} {label + 1} {1 + bool(label)} {names[at]}" for at, label, _ in SIX]
    header = "image_id class_id super_class_id path"
    members = images(names) | {
        "Ebay_train.txt": lines([header, *rows[:4]]),
        "Ebay_test.txt": lines([header, *rows[4:]]),
    }
    packed = make.zip_of({f"Stanford_Online_Products/{name}": data for name, data in members.items()})
    return {"Stanford_Online_Products.zip": packed}, {names[at]: label for at, label, _ in SIX[:4]}


@stand_in("FGVC-Aircraft")
def aircraft(title):
    variants, stems = ["707-320", "Cessna 172", "DC-9-30"], [f"003430{at}" for at in range(6)]
    members = images(f"images/{stem}.jpg" for stem in stems) | {"images_test.txt": lines(stems[:5])}
    members["images_variant_test.txt"] = lines(f"{stems[at]} {variants[label]}" for at, label, _ in SIX[:5])
    packed = tar_gz({f"fgvc-aircraft-2013b/data/{name}": data for name, data in members.items()})
    return {"fgvc-aircraft-2013b.tar.gz": packed}, {f"{stems[at]}.jpg": label for at, label, _ in SIX[:5]}


@stand_in("Describable Textures")
def textures(title):
    names = [f"{['banded', 'dotted', 'woven'][label]}/t_{at}.jpg" for at, label, _ in SIX]
    members = images(f"dtd/images/{name}" for name in names) | {"dtd/labels/test1.txt": lines(names[1::2])}
    members["dtd/labels/labels_joint_anno.txt"] = lines(
        f"{name} {name[:5]} {'lined' * (at % 2)}" for at, name in enumerate(names)
    )
    return {"dtd-r1.0.1.tar.gz": tar_gz(members)}, for_testing(names)


@stand_in("GTSRB")
def traffic_signs(title):
    labels = {f"{label:05d}/00000_{at % 2:05d}.ppm": label for at, label, _ in SIX}
    members = dict.fromkeys(labels, make.encoded(make.picture(size=(8, 8)), "PPM"))
    for label in range(3):
        rows = (f"00000_{at:05d}.ppm;3{at};30;{5 + at};{6 - at};24;2{at};{label}" for at in range(2))
        members[f"{label:05d}/GT-{label:05d}.csv"] = lines(
            ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId", *rows]
        )
    packed = make.zip_of({f"GTSRB/Final_Training/Images/{name}": data for name, data in members.items()})
    return {"GTSRB_Final_Training_Images.zip": packed}, labels


ANIMALS = ["ant", "bee", "cat"]
EVERY = {f"{at}.jpg": label for at, label, _ in SIX}
FOR_TESTING = for_testing(list(EVERY))


@stand_in("Class folders", "Class folders in domains, as in PACS", "Splits in class folders")
def folders(title):
    download = images(f"photos/{ANIMALS[label]}/{at}.jpg" for at, label, _ in SIX)
    download |= images(f"domains/{'sketch' if odd else 'photo'}/{ANIMALS[label]}/{at}.jpg" for at, label, odd in SIX)
    download |= images(f"by-class/{ANIMALS[label]}/{'train' if odd else 'test'}/{at}.jpg" for at, label, odd in SIX)
    return download, FOR_TESTING if title.startswith("Splits") else EVERY


@stand_in("A folder and a list with a column of splits")
def split_column(title):
    rows = (f"{at}.jpg,{ANIMALS[label]},{'test' if is_test else 'train'}" for at, label, is_test in SIX)
    return images(f"images/{name}" for name in EVERY) | {"meta.csv": lines(["name,label,split", *rows])}, FOR_TESTING


@stand_in("A Hugging Face image folder")
def hugging_face(title):
    download = {}
    for split, rows in (("train", SIX[:4]), ("test", SIX[3:])):
        download |= images(f"data/{split}/{at}.jpg" for at, _, _ in rows)
        download[f"data/{split}/metadata.csv"] = lines(
            ["file_name,label", *(f"{at}.jpg,{ANIMALS[x]}" for at, x, _ in rows)]
        )
    return download, dict(list(EVERY.items())[3:])


@stand_in("A Kaggle competition, train", "A Kaggle competition, test")
def competition(title):
    members = images(f"train_images/{name}" for name in EVERY) | images(["test_images/8.jpg", "test_images/9.jpg"])
    members["train.csv"] = lines(["image_id,label", *(f"{name},{label}" for name, label in EVERY.items())])
    members["sample_submission.csv"] = lines(["image_id,label", "8.jpg,0", "9.jpg,0"])
    return {"competition.zip": make.zip_of(members)}, EVERY if title.endswith("train") else {"8.jpg": -1, "9.jpg": -1}


@stand_in("Kaggle's 7z, after `7z x train.7z`")
def unpacked_7z(title):
    listed = lines(["id,label", *(f"{at},{ANIMALS[label]}" for at, label, _ in SIX)])
    return images(f"train/{name}" for name in EVERY) | {"trainLabels.csv": listed}, EVERY


@stand_in("A Roboflow export with `_classes.csv`")
def roboflow(title):
    rows = (f"{name}, {', '.join(str(int(at == label)) for at in range(3))}" for name, label in EVERY.items())
    members = images(EVERY) | {"_classes.csv": lines(["filename, ant, bee, cat", *rows])}
    return {f"roboflow/valid/{name}": data for name, data in members.items()}, EVERY


@stand_in("Hugging Face's Parquet files", "TensorFlow's classic shards", "A dataset that TFDS has prepared")
def records(title):
    download, tfds = {}, "tensorflow_datasets/imagenet2012/5.1.0"
    for split, labels in (("train", {"9.jpg": 0}), ("validation", EVERY)):
        rows, shard = [(name, IMAGE, label) for name, label in labels.items()], "00000-of-00001"
        of_tfds = [{"file_name": name, "image": image, "label": label} for name, image, label in rows]
        download[f"imagenet-1k/data/{split}-{shard}.parquet"] = shards.parquet(rows, ANIMALS)
        download[f"tf-records/{split}-{shard}"] = shards.tfrecord([shards.classic(*row) for row in rows])
        download[f"{tfds}/imagenet2012-{split}.tfrecord-{shard}"] = shards.tfrecord(of_tfds)
    return download | {f"{tfds}/label.labels.txt": lines(WNIDS)}, EVERY


@stand_in("WebDataset")
def webdataset(title):
    samples = [{f"{at}.jpg": IMAGE, f"{at}.cls": b"%d" % label} for at, label, _ in SIX]
    return {f"val-{at:06d}.tar": make.tar({k: v for x in samples[at::2] for k, v in x.items()}) for at in (0, 1)}, EVERY


@stand_in("img2dataset, with a `label` in each `.json`")
def img2dataset(title):
    download = {"download/00000_stats.json": json.dumps({"count": 3, "successes": 3})}
    for at, label, shard in SIX:
        stem = f"download/{shard:05d}/{shard:05d}{at:04d}"
        download |= {f"{stem}.jpg": IMAGE, f"{stem}.json": json.dumps({"url": f"{at}.jpg", "label": label})}
    return download, EVERY


@pytest.mark.parametrize("title", sorted(COMMANDS.keys() | STAND_INS.keys()))
def test_the_documented_command_gives_the_right_labels(title, tmp_path, monkeypatch):
    download, expected = STAND_INS[title](title)
    for name, data in download.items():
        files.put(tmp_path / name, data)
    monkeypatch.chdir(tmp_path)
    examples = files.examples("out", steps.command(*shlex.split(COMMANDS[title]), "--output=out").split)
    assert len(examples) == len(expected)
    assert {end: label for end in expected for name, label in examples if name.endswith(end)} == expected
