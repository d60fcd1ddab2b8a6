"""The named configs on stand-ins for their downloads: each split's members, their labels, and the classes."""

import gzip
import json
import re
import tarfile
import tomllib
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from beam_pipeline.config.files import shipped_names, shipped_text
from tests.config import test_dataset_configs, test_imagenet21k
from tests.labels.test_labels import WNIDS
from tests.support import files, make, steps
from tests.support.servers import REPOSITORY

IMAGE = make.jpeg(size=(8, 8))
PNG, GIF, PPM = (make.encoded(make.picture(size=(8, 8)), format) for format in ("PNG", "GIF", "PPM"))
README = b"The images are for research only.\nPlease cite the paper.\n"
ANY_COUNTS = {"expect_images": 0, "expect_classes": 0}
STAND_INS = {}


class Download(NamedTuple):
    files: dict[str, bytes]
    # For each split: its images' labels, by the end of the image's name.
    splits: dict[str, dict[str, int]]
    # Each class's name, or else its id. Empty where the download has only numbers.
    classes: list[str]


def stand_in(name, **arguments):
    def register(function):
        STAND_INS[name] = partial(function, **arguments)
        return function

    return register


def dealt(name_of, splits=("train", "test"), classes=range(3)):
    """Two images of each class for each split, in no order of classes. `name_of` takes a label and a number from 1."""
    pairs = [(split, label) for _ in range(2) for label in reversed(classes) for split in splits]
    return {x: {name_of(label, at): label for at, (split, label) in enumerate(pairs, 1) if split == x} for x in splits}


def merged(splits):
    return {name: label for labels in splits.values() for name, label in labels.items()}


def images(names, data=IMAGE):
    return dict.fromkeys(names, data)


def under(folder, members):
    return {f"{folder}/{name}": data for name, data in members.items()}


def lines(rows):
    return "".join(f"{row}\n" for row in rows).encode()


def tar_gz(members):
    return gzip.compress(make.tar(members))


def stem(name):
    return name.rpartition(".")[0]


def cells(values):
    return np.array(list(values), object)


def structs(fields, rows):
    return np.array([[tuple(row) for row in rows]], [(field, object) for field in fields])


@stand_in("imagenet2012-huggingface-tar")
def hugging_face():
    train = {f"{WNIDS[at % 3]}_{at}_{WNIDS[at % 3]}.JPEG": at % 3 for at in range(5)}
    validation = {f"ILSVRC2012_val_0000000{at}_{WNIDS[label]}.JPEG": label for at, label in ((1, 2), (2, 0), (3, 1))}
    test = {"ILSVRC2012_test_00000001.JPEG": -1}
    download = {f"train_images_{at}.tar.gz": tar_gz(images([name])) for at, name in enumerate(train)}
    download |= {"val_images.tar.gz": tar_gz(images(validation)), "test_images.tar.gz": tar_gz(images(test))}
    return Download(under("data", download), {"train": train, "validation": validation, "test": test}, WNIDS[:3])


@stand_in("imagenet-v2", variant="matched-frequency")
@stand_in("imagenet-v2-threshold", variant="threshold0.7")
@stand_in("imagenet-v2-top-images", variant="top-images")
def imagenet_v2(variant):
    splits = dealt(lambda label, at: f"{label}/{at * 7919:040x}.jpeg", ["test"], [0, 2, 10, 999])
    packed = make.tar(under(f"imagenetv2-{variant}-format-val", images(splits["test"])))  # Not compressed.
    return Download({f"imagenetv2-{variant}.tar.gz": packed}, splits, [])


@stand_in("imagenet-a", top="imagenet-a", file="0.00{}_digital clock _ digital clock_0.9.jpg")
@stand_in("imagenet-r", top="imagenet-r", file="art_{}.jpg")
def some_of_imagenets_classes(top, file):
    splits = dealt(lambda label, at: f"{WNIDS[label]}/{file.format(at)}", ["test"], [1, 3])
    members = images(splits["test"]) | {"README.txt": README + lines(f"{WNIDS[x]} thing" for x in (1, 3))}
    mapping = lines(f"{wnid} thing {at}" for at, wnid in enumerate(WNIDS))
    download = {f"{top}.tar": make.tar(under(top, members)), "LOC_synset_mapping.txt": mapping}
    return Download(download, splits, [f"thing {at}" for at in range(len(WNIDS))])


@stand_in("imagenet-sketch")
def sketch():
    test = {f"{WNIDS[label]}/sketch_{at}.JPEG": label for label in (2, 0, 1) for at in range(2)}
    return Download({"ImageNet-Sketch.zip": make.zip_of(under("sketch", images(test)))}, {"test": test}, WNIDS[:3])


@stand_in("imagenet100")
def imagenet_100():
    download = test_dataset_configs.official() | {"imagenet100.txt": lines([WNIDS[3], WNIDS[0]])}
    download["ILSVRC2012_img_train.tar"] = make.tar({f"{x}.tar": make.tar(images([f"{x}_1.JPEG"])) for x in WNIDS})
    train = {f"{WNIDS[3]}_1.JPEG": 0, f"{WNIDS[0]}_1.JPEG": 1}
    splits = {"train": train, "validation": {"ILSVRC2012_val_00000002.JPEG": 0}}
    return Download(download, splits, ["class 3", "class 0"])


@stand_in("imagenet21k")
def imagenet_21k():
    train = {f"{WNIDS[label]}/{WNIDS[label]}_{at}.JPEG": label for label in (2, 0, 1) for at in range(2)}
    return Download({"winter21_whole.tar.gz": test_imagenet21k.winter([2, 2, 2])}, {"train": train}, WNIDS[:3])


@stand_in("tiny-imagenet")
def tiny_imagenet():
    train = {f"train/{WNIDS[x]}/images/{WNIDS[x]}_{at}.JPEG": x for x in range(3) for at in range(2)}
    validation = {f"val_{at}.JPEG": 2 - at % 3 for at in range(6)}
    test = {"test/images/test_0.JPEG": -1, "test/images/test_1.JPEG": -1}
    members = images([*train, *under("val/images", validation), *test])
    members["val/val_annotations.txt"] = lines(f"{x}\t{WNIDS[at]}\t0\t{at}\t44\t62" for x, at in validation.items())
    for wnid in WNIDS[:3]:
        members[f"train/{wnid}/{wnid}_boxes.txt"] = lines(f"{wnid}_{at}.JPEG\t{at}\t9\t6{at}\t50" for at in range(2))
    members |= {"wnids.txt": lines(WNIDS[2::-1]), "words.txt": lines(f"{wnid}\tthing" for wnid in WNIDS)}
    download = {"tiny-imagenet-200.zip": make.zip_of(under("tiny-imagenet-200", members))}
    return Download(download, {"train": train, "validation": validation, "test": test}, WNIDS[:3])


@stand_in("cifar100")
def cifar_100():
    fine = [f"fine_{99 - at}x" for at in range(100)]
    members = {"train.bin": b"\1\2" + bytes(3072) + b"\4\0" + bytes(3072), "test.bin": b"\3\x48" + bytes(3072)}
    members |= {"fine_label_names.txt": lines(fine), "coarse_label_names.txt": lines(f"c{x}" for x in range(20))}
    splits = {"train": {"train/00000.png": 2, "train/00001.png": 0}, "test": {"test/00000.png": 0x48}}
    return Download({"cifar-100-binary.tar.gz": tar_gz(under("cifar-100-binary", members))}, splits, fine)


@stand_in("places365")
def places():
    scenes = ["/a/airfield", "/f/field/wild", "/f/field_road", "/t/train_station/platform"]
    train = {f"{scene}/{at:08d}.jpg": label for label, scene in enumerate(scenes) for at in (1, 2)}
    validation = {f"Places365_val_{at:08d}.jpg": 3 - at % 4 for at in range(1, 7)}
    test = {f"Places365_test_{at:08d}.jpg": -1 for at in (1, 2)}
    lists = {
        "categories_places365.txt": lines(f"{scene} {at}" for at, scene in enumerate(scenes)),
        "places365_train_standard.txt": make.label_list(train.items()),
        "places365_val.txt": make.label_list(validation.items()),
        "places365_test.txt": lines(test),
    }
    download = {
        "train_256_places365standard.tar": make.tar(images(f"data_256{name}" for name in train)),
        "val_256.tar": make.tar(under("val_256", images(validation))),
        "test_256.tar": make.tar(under("test_256", images(test))),
        "filelist_places365-standard.tar": make.tar(lists),
    }
    return Download(download, {"train": train, "validation": validation, "test": test}, scenes)


@stand_in("sun397")
def sun():
    scenes = ["/a/abbey", "/t/train_station/platform", "/c/church/indoor", "/c/church/outdoor"]
    splits = dealt(lambda label, at: f"{scenes[label]}/sun_a{chr(96 + at) * 15}.jpg", classes=range(4))
    members = images(f"SUN397{name}" for name in [*merged(splits), "/a/abbey/sun_in_no_partition.jpg"])
    members[f"SUN397{min(splits['test'])}"] = GIF
    members |= {"SUN397/ClassName.txt": lines(scenes), "SUN397/README.txt": README}
    lists = {"ClassName.txt": lines(scenes), "split10.mat": make.matlab({"split": [1]})}
    for number, (train, test) in (("01", ("train", "test")), ("02", ("test", "train"))):
        lists |= {f"Training_{number}.txt": lines(splits[train]), f"Testing_{number}.txt": lines(splits[test])}
    return Download({"SUN397.tar.gz": tar_gz(members), "Partitions.zip": make.zip_of(lists)}, splits, scenes)


@stand_in("inaturalist2018")
def inaturalist():
    species, groups = ["Hermodice carunculata", "Amanita muscaria", "Pica pica"], ["Animalia", "Fungi", "Aves"]
    splits = dealt(lambda x, at: f"train_val2018/{groups[x]}/{x}/{at * 7919:032x}.jpg", ["train", "validation"])
    download = {"train_val2018.tar.gz": tar_gz(images(merged(splits)))}

    def categories(names):
        return [{"kingdom": "Eukarya", "name": x, "supercategory": groups[at], "id": at} for at, x in enumerate(names)]

    documents = {"categories.json": categories(species)}
    for name, labels in zip(("train2018.json", "val2018.json"), splits.values(), strict=True):
        documents[name] = {
            "images": [{"id": at, "file_name": path, "license": 3} for at, path in enumerate(labels)],
            "annotations": [{"id": at, "image_id": at, "category_id": x} for at, x in enumerate(labels.values())],
            "categories": categories("201"),  # The competition hid the names.
        }
    download |= {f"{name}.tar.gz": tar_gz({name: json.dumps(x).encode()}) for name, x in documents.items()}
    test = {"test2018/0a1b.jpg": -1, "test2018/ff3c.jpg": -1}
    return Download(download | {"test2018.tar.gz": tar_gz(images(test))}, splits | {"test": test}, species)


@stand_in("cub200")
def cub():
    birds = ["001.Black_footed_Albatross", "002.Laysan_Albatross", "003.Crested_Auklet"]
    splits = dealt(lambda label, at: f"{birds[label]}/{birds[label][4:]}_{at:04d}_79{at}.jpg")
    rows = list(enumerate(sorted(merged(splits).items()), 1))
    members = under("images", images(merged(splits))) | {
        "README": README,
        "images.txt": lines(f"{at} {name}" for at, (name, _) in rows),
        "image_class_labels.txt": lines(f"{at} {label + 1}" for at, (_, label) in rows),
        "train_test_split.txt": lines(f"{at} {int(name in splits['train'])}" for at, (name, _) in rows),
        "bounding_boxes.txt": lines(f"{at} 6.0 {at % 2}.0 25.0 2{at}.0" for at, _ in rows),
        "classes.txt": lines(f"{at} {name}" for at, name in enumerate(birds, 1)),
        "parts/part_locs.txt": lines(f"{at} {part} 1.0 2.0 1" for at, _ in rows for part in (1, 2)),
    }
    packed = tar_gz(under("CUB_200_2011", members) | {"attributes.txt": b"1 has_bill_shape::dagger\n"})
    return Download({"CUB_200_2011.tgz": packed}, splits, birds)


@stand_in("food101")
def food():
    dishes = ["ceviche", "cheesecake", "cheese_plate"]
    splits = dealt(lambda label, at: f"{dishes[label]}/10{at}49.jpg")
    members = under("images", images(merged(splits))) | {"README.txt": README, "license_agreement.txt": README}
    members |= {"meta/classes.txt": lines(dishes), "meta/labels.txt": lines(map(str.capitalize, dishes))}
    for split, labels in splits.items():
        by_dish = {dish: [stem(name) for name in labels if labels[name] == at] for at, dish in enumerate(dishes)}
        members |= {f"meta/{split}.txt": lines(map(stem, labels)), f"meta/{split}.json": json.dumps(by_dish).encode()}
    return Download({"food-101.tar.gz": tar_gz(under("food-101", members))}, splits, dishes)


@stand_in("flowers102")
def flowers():
    splits = dealt(lambda _, at: f"jpg/image_{at:05d}.jpg", ["train", "validation", "test"])
    numbers = [[int(name[-9:-4]) for name in labels] for labels in splits.values()]
    download = {
        "102flowers.tgz": tar_gz(images(merged(splits))),
        "imagelabels.mat": make.matlab({"labels": [label + 1 for _, label in sorted(merged(splits).items())]}),
        "setid.mat": make.matlab(dict(zip(("trnid", "valid", "tstid"), numbers, strict=True))),
    }
    return Download(download, splits, [])


@stand_in("oxford-pet")
def pets():
    breeds, kinds = ["Abyssinian", "american_bulldog", "Bengal"], ["1 1", "2 1", "1 2"]
    splits = dealt(lambda label, at: f"{breeds[label]}_{at}.jpg")
    rows = {split: [f"{stem(x)} {at + 1} {kinds[at]}" for x, at in labels.items()] for split, labels in splits.items()}
    photos = images([*merged(splits), "Bengal_99.jpg"]) | {"Abyssinian_100.mat": make.matlab({"frame": [1]})}
    photos |= {min(splits["train"]): PNG, min(splits["test"]): GIF}
    annotations = {f"trimaps/{start}{stem(name)}.png": PNG for name in photos for start in ("", "._")} | {
        "README": README,
        "list.txt": lines(["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:37 Class ids", *rows["train"], *rows["test"]]),
        "trainval.txt": lines(rows["train"]),
        "test.txt": lines(rows["test"]),
        "xmls/Bengal_1.xml": b"<annotation/>",
    }
    download = {"images.tar.gz": under("images", photos), "annotations.tar.gz": under("annotations", annotations)}
    return Download({name: tar_gz(members) for name, members in download.items()}, splits, [])


@stand_in("stanford-dogs")
def dogs():
    breeds = ["n02085620-Chihuahua", "n02085782-Japanese_spaniel", "n02086240-Shih-Tzu"]
    splits = dealt(lambda label, at: f"{breeds[label]}/{breeds[label][:9]}_{at}.jpg")
    lists = {
        f"{name}_list.mat": make.matlab(
            {"file_list": cells(x), "annotation_list": cells(map(stem, x)), "labels": [at + 1 for at in x.values()]}
        )
        for name, x in (splits | {"file": merged(splits)}).items()
    }
    download = {"images.tar": make.tar(under("Images", images(merged(splits)))), "lists.tar": make.tar(lists)}
    return Download(download, splits, breeds)


@stand_in("stanford-online-products")
def products():
    def name_of(label, at):
        return f"{['bicycle', 'mug'][label % 2]}_final/11108512287{label}_{at}.JPG"

    def listed(labels):
        rows = (f"{at} {label + 1} {label % 2 + 1} {name}" for at, (name, label) in enumerate(labels.items(), 1))
        return lines(["image_id class_id super_class_id path", *rows])

    splits = dealt(name_of, ["train"]) | dealt(name_of, ["test"], range(3, 6))
    members = images(merged(splits)) | {f"Ebay_{x}.txt": listed(labels) for x, labels in splits.items()}
    members |= {"Ebay_info.txt": listed(merged(splits)), "LICENSE": README}
    members["mug_final.txt"] = lines(name for name in merged(splits) if name.startswith("mug"))
    packed = make.zip_of(under("Stanford_Online_Products", members))
    return Download({"Stanford_Online_Products.zip": packed}, splits, [])


@stand_in("fgvc-aircraft")
def aircraft():
    variants = ["707-320", "Cessna 172", "F/A-18", "BAE 146-200", "Embraer Legacy 600"]
    splits = dealt(lambda _, at: f"{at * 34309:07d}.jpg", ["train", "validation", "test"], range(5))
    splits["trainval"] = splits["train"] | splits["validation"]
    members = under("images", images(merged(splits))) | {"variants.txt": lines(variants), "families.txt": b"A\nB\n"}
    members["images_box.txt"] = lines(f"{stem(name)} 3 144 998 431" for name in merged(splits))
    for split, labels in splits.items():
        short = split.replace("validation", "val")
        members[f"images_{short}.txt"] = lines(map(stem, labels))
        members[f"images_variant_{short}.txt"] = lines(f"{stem(x)} {variants[at]}" for x, at in labels.items())
        members[f"images_family_{short}.txt"] = lines(f"{stem(x)} {'AB'[at % 2]}" for x, at in labels.items())
    packed = tar_gz(under("fgvc-aircraft-2013b", under("data", members) | {"README.md": README}))
    return Download({"fgvc-aircraft-2013b.tar.gz": packed}, splits, variants)


@stand_in("dtd")
def textures():
    kinds = ["banded", "polka-dotted", "waffled"]
    splits = dealt(lambda x, at: f"{kinds[x]}/{kinds[x]}_{at:04d}.jpg", ["train", "validation", "test"])
    members = under("images", images(merged(splits)) | {"waffled/.directory": b"[Dolphin]\n"})
    for number, names in ((1, ("train", "val", "test")), (10, ("test", "train", "val"))):
        members |= {f"labels/{x}{number}.txt": lines(labels) for x, labels in zip(names, splits.values(), strict=True)}
    joint = (f"{name} {kinds[label]} {'lined' * (label % 2)}" for name, label in merged(splits).items())
    members |= {"labels/labels_joint_anno.txt": lines(joint), "imdb/imdb.mat": make.matlab({"meta": [1]})}
    return Download({"dtd-r1.0.1.tar.gz": tar_gz(under("dtd", members))}, splits, kinds)


@stand_in("gtsrb")
def traffic_signs():
    def listed(labels):
        rows = (f"{name.rpartition('/')[2]};53;54;6;5;48;49;{label}" for name, label in labels.items())
        return ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId", *rows]

    train = {f"{label:05d}/00000_{at:05d}.ppm": label for label in (0, 2, 10) for at in range(2)}
    test = {"00000.ppm": 10, "00001.ppm": 2, "00002.ppm": 10}
    members = images(train, PPM)
    for label in (0, 2, 10):
        members[f"{label:05d}/GT-{label:05d}.csv"] = lines(listed({x: at for x, at in train.items() if at == label}))
    to_predict = images(test, PPM) | {"GT-final_test.test.csv": lines(x.rpartition(";")[0] for x in listed(test))}
    download = {
        "Training_Images": under("GTSRB/Final_Training/Images", members) | {"GTSRB/Readme-Images.txt": README},
        "Test_Images": under("GTSRB/Final_Test/Images", to_predict),
        "Test_GT": {"GT-final_test.csv": lines(listed(test))},
    }
    packed = {f"GTSRB_Final_{name}.zip": make.zip_of(members) for name, members in download.items()}
    return Download(packed, {"train": train, "test": test}, [])


@stand_in("waterbirds")
def waterbirds():
    birds = ["009.Brewer_Blackbird", "001.Black_footed_Albatross"]
    splits = dealt(lambda x, at: f"{birds[x]}/{birds[x][4:]}_{at:04d}_18.jpg", ["train", "validation", "test"], [0, 1])
    rows = [(name, y, code) for code, labels in enumerate(splits.values()) for name, y in labels.items()]
    listed = (f"{at},{name},{y},{code},{at % 2},/o/ocean/{at:08d}.jpg" for at, (name, y, code) in enumerate(rows, 1))
    header, top = "img_id,img_filename,y,split,place,place_filename", "waterbird_complete95_forest2water2"
    members = images(merged(splits)) | {"metadata.csv": lines([header, *listed])}
    return Download({f"{top}.tar.gz": tar_gz(under(top, members))}, splits, [])


@stand_in("market1501")
def market():
    def people(folder, ids):
        return {f"{folder}/{id:04d}_c{camera}s1_000451_03.jpg": id for id in ids for camera in (1, 6)}

    splits = {
        "train": people("bounding_box_train", [2, 7, 1500]),
        "query": people("query", [1, 1501]) | {"query/1488_c1s6_023021_00.jpg.jpg": 1488},
        "gallery": people("bounding_box_test", [0, 1, 1488, 1501]),
    }
    members = images([*merged(splits), *people("gt_bbox", [1, 2]), "bounding_box_test/-1_c1s1_000401_03.jpg"])
    members |= {f"{folder}/Thumbs.db": bytes(20) for folder in ("bounding_box_train", "bounding_box_test", "query")}
    members |= {"gt_query/0001_c1s1_000451_03_good.mat": make.matlab({"good_index": [1]}), "readme.txt": README}
    return Download({"Market-1501-v15.09.15.zip": make.zip_of(under("Market-1501-v15.09.15", members))}, splits, [])


@stand_in("caltech256")
def caltech():
    things = ["001.ak47", "056.dog", "198.spider", "251.airplanes-101", "257.clutter"]
    splits = dealt(lambda label, at: f"{things[label]}/{things[label][:3]}_{at:04d}.jpg", ["train"], range(5))
    members = images([*splits["train"], "198.spider/RENAME2"])
    for name in ("056.dog/greg", "056.dog/greg/vision309"):
        members[name] = tarfile.TarInfo()
        members[name].type = tarfile.DIRTYPE
    return Download({"256_ObjectCategories.tar": make.tar(under("256_ObjectCategories", members))}, splits, things)


CARS = ["AM General Hummer SUV 2000", "Acura TL Sedan 2012", "Acura Integra Type R 2001"]
BOX = {"bbox_x1": 39, "bbox_y1": 116, "bbox_x2": 569, "bbox_y2": 375}


@stand_in("stanford-cars")
def cars():
    def annotations(labels):
        rows = ((*BOX.values(), label + 1, name[-9:]) for name, label in labels.items())
        return make.matlab({"annotations": structs([*BOX, "class", "fname"], rows)})

    train = {f"cars_train/{at:05d}.jpg": at % 3 for at in range(1, 7)}
    test = {f"cars_test/{at:05d}.jpg": 2 - at % 3 for at in range(1, 6)}
    without_labels = structs([*BOX, "fname"], ((*BOX.values(), name[-9:]) for name in test))
    devkit = {
        "README.txt": README,
        "cars_meta.mat": make.matlab({"class_names": cells(CARS)}),
        "cars_train_annos.mat": annotations(train),
        "cars_test_annos.mat": make.matlab({"annotations": without_labels}),
        "train_perfect_preds.txt": lines(label + 1 for label in train.values()),
    }
    download = {"cars_train.tgz": tar_gz(images(train)), "cars_test.tgz": tar_gz(images(test))}
    download |= {"car_devkit.tgz": tar_gz(under("devkit", devkit)), "cars_test_annos_withlabels.mat": annotations(test)}
    return Download(download, {"train": train, "test": test}, CARS)


@stand_in("stanford-cars-combined")
def cars_combined():
    splits = dealt(lambda _, at: f"car_ims/{at:06d}.jpg")
    rows = ((name, *BOX.values(), label + 1, int(name in splits["test"])) for name, label in merged(splits).items())
    variables = {"annotations": structs(["relative_im_path", *BOX, "class", "test"], rows), "class_names": cells(CARS)}
    download = {"car_ims.tgz": tar_gz(images(merged(splits))), "cars_annos.mat": make.matlab(variables)}
    return Download(download, splits, CARS)


@stand_in("eurosat")
def eurosat():
    lands = ["AnnualCrop", "HerbaceousVegetation", "Highway"]
    splits = dealt(lambda label, at: f"{lands[label]}/{lands[label]}_{at}.jpg", ["train"])
    return Download({"EuroSAT.zip": make.zip_of(under("2750", images(splits["train"])))}, splits, lands)


def downloaded(name, folder):
    download = STAND_INS[name]()
    for path, data in download.files.items():
        files.put(folder / path, data)
    return download


def by_ending(examples, endings):
    """The examples in name order, each under the one of the `endings` that its name has."""
    return sorted((next((end for end in endings if name.endswith(end)), name), label) for name, label in examples)


def class_names(folder, split):
    return [item.get("name") or item["id"] for item in files.manifest(folder, split)["classes"]]


@pytest.mark.parametrize("name", STAND_INS)
def test_a_named_config_builds_every_split_with_the_right_labels(name, tmp_path):
    download, out = downloaded(name, tmp_path / "in"), tmp_path / "out"
    assert tomllib.loads(shipped_text(name))["splits"].keys() == download.splits.keys()
    steps.build(tmp_path / "in", out, dataset=name, **ANY_COUNTS)
    for split, labels in download.splits.items():
        assert by_ending(files.examples(out, split), labels) == sorted(labels.items())
        assert class_names(out, split) == download.classes
    for split, labels in list(download.splits.items())[1:]:  # Without the first split's class table.
        alone = steps.planned(tmp_path / "in", dataset=name, split=split, **ANY_COUNTS)
        assert by_ending(alone, labels) == sorted(labels.items())


def test_tiny_imagenet_takes_the_order_of_its_own_list_on_request(tmp_path):
    download = downloaded("tiny-imagenet", tmp_path / "in")
    steps.build(tmp_path / "in", tmp_path / "out", dataset="tiny-imagenet", classes="wnids.txt", **ANY_COUNTS)
    for split in ("train", "validation"):
        labels = {name: 2 - label for name, label in download.splits[split].items()}
        assert by_ending(files.examples(tmp_path / "out", split), labels) == sorted(labels.items())


def test_a_mat_file_of_only_images_and_labels_is_no_class_list(tmp_path):
    downloaded("stanford-dogs", tmp_path)
    message = steps.refusal(tmp_path, dataset="stanford-dogs", classes="file_list.mat")
    assert "nor one vector of class names" in message


def test_every_config_has_a_stand_in():
    assert sorted([*STAND_INS, *test_dataset_configs.STAND_INS, *test_imagenet21k.STAND_INS]) == shipped_names()


@pytest.mark.parametrize("name", STAND_INS)
def test_the_manual_has_a_configs_files_and_counts(name):
    (row,) = re.findall(rf"^\| `{name}` \|.*", (REPOSITORY / "docs/datasets.md").read_text(), re.MULTILINE)
    config = tomllib.loads(shipped_text(name))
    for split, own in config["splits"].items():
        options = config | own
        assert (f"{split} {own['expect_images']:,}" if "expect_images" in own else split) in row
        assert "expect_classes" not in options or f"{options['expect_classes']:,} classes" in row
    for file in re.findall(r'"\{input\}/([^"]+)"', shipped_text(name)):
        assert f"`{file}`" in row
