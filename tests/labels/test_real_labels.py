"""The public label files for ImageNet's 50,000 validation images."""

import gzip
import json
import random

import numpy as np
import pytest

import beam_pipeline
from tests.support import files, make, steps

NAMES = [f"ILSVRC2012_val_{number:08d}.JPEG" for number in range(1, 50_001)]
TINY = make.jpeg(0, (2, 2))


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "labels"


@pytest.fixture(scope="module")
def source(folder, tmp_path_factory):
    return files.put(
        tmp_path_factory.mktemp("val") / "val.tar",
        make.tar(dict.fromkeys(random.Random(0).sample(NAMES, 50_000), TINY)),
    )


@pytest.fixture(scope="module")
def truth(folder):
    found = {name: int(label) for name, label in map(str.split, (folder / "val.txt").read_text().splitlines())}
    assert [found[name] for name in NAMES[:5]] == [65, 970, 230, 809, 516]
    return found


def labels_and_classes(source, **options):
    stepper = steps.Stepper(source, "/nowhere", dry_run=True, **options)
    ((plan, examples),) = stepper.plans().values()
    return dict(examples), plan.schema.classes


def located(folder, options):
    return {name: value if name == "numbering" else folder / value for name, value in options.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"label_file": "val.txt"},
        {"label_file": "imagenet_2012_validation_synset_labels.txt", "classes": "imagenet_class_index.json"},
        {"label_file": "ILSVRC2012_validation_ground_truth.txt", "classes": "map_clsloc.txt"},
        {"label_file": "valList_devkit2014_ids.txt", "classes": "meta.mat", "numbering": "devkit"},
        {"label_file": "LOC_val_solution.csv"},
        {"label_file": "devkit"},
    ],
    ids=lambda options: options["label_file"],
)
def test_every_full_list_gives_the_same_labels(folder, source, truth, tmp_path, options):
    options = located(folder, options)
    if options["label_file"].name == "devkit":
        kit = {
            f"devkit/data/{name}": (folder / name).read_bytes()
            for name in ("meta.mat", "ILSVRC2012_validation_ground_truth.txt")
        }
        options["label_file"] = files.put(tmp_path / "devkit.tar.gz", gzip.compress(make.tar(kit)))
    labels, table = labels_and_classes(source, **options)
    assert labels == truth
    if "classes" in options:
        assert table[65].id == "n01751748"


@pytest.mark.slow
def test_the_planned_labels_reach_the_index_and_the_binary(folder, source, truth, tmp_path):
    options = located(folder, {"label_file": "ILSVRC2012_validation_ground_truth.txt", "classes": "map_clsloc.txt"})
    beam_pipeline.build(source, tmp_path, write="binary", recipe={"size": 1, "resize": 1}, **options)
    examples = files.examples(tmp_path)
    assert dict(examples) == truth
    assert np.array_equal(files.binary(tmp_path)[1], [truth[name] for name, _ in examples])
    assert files.manifest(tmp_path)["classes"][65]["id"] == "n01751748"


@pytest.mark.slow
@pytest.mark.parametrize("header", ["", "file,index,wnid,name\n", "file,position,code,label\n"])
def test_a_list_with_index_wnid_and_name_needs_no_flag(folder, source, truth, tmp_path, header):
    classes = json.loads((folder / "imagenet_class_index.json").read_text())
    assert {"Cardigan", "cardigan"} <= {name for _, name in classes.values()}
    assert [name for _, name in classes.values()].count("crane") == 2
    rows = "".join(f"{name},{label},{','.join(classes[str(label)])}\n" for name, label in truth.items())
    labels, table = labels_and_classes(source, label_file=files.put(tmp_path / "val.csv", header + rows))
    assert labels == truth
    assert [[item.id, item.name] for item in table] == list(classes.values())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label_file": "ILSVRC2012_validation_ground_truth.txt"}, "run from 1 to 1000 with no 0"),
        ({"label_file": "valList_devkit2014_ids.txt"}, "run from 1 to 1000 with no 0"),
        ({"label_file": "valList_devkit2014_ids.txt", "classes": "map_clsloc.txt"}, "--numbering devkit"),
        ({"label_file": "real.json"}, "several labels"),
        ({"label_file": "cal_image_list_option_1.txt"}, "--select"),
        ({"label_file": "validation_blacklist.txt"}, "--exclude"),
        ({"label_file": "imagenet_lsvrc_2015_synsets.txt"}, "has 1,000 labels and no names"),
    ],
    ids=lambda value: value["label_file"] if isinstance(value, dict) else "",
)
def test_a_list_that_is_in_doubt_is_refused(folder, source, options, words):
    assert words in steps.refusal(source, **located(folder, options))


@pytest.mark.parametrize("name", ["cal_image_list_option_1.txt", "cal_image_list_option_2.txt"])
def test_a_calibration_list_keeps_its_order(folder, source, truth, name):
    wanted = [line.split()[0] for line in (folder / name).read_text().splitlines()]
    assert steps.planned(source, label_file=folder / "val.txt", select=folder / name) == [(x, truth[x]) for x in wanted]


def test_the_blacklist(folder, source):
    banned = set(map(int, (folder / "validation_blacklist.txt").read_text().split()))
    kept = steps.planned(source, label_file=folder / "val.txt", exclude=folder / "validation_blacklist.txt")
    assert [name for name, _ in kept] == [name for number, name in enumerate(NAMES, 1) if number not in banned]


@pytest.mark.parametrize(
    "classes", ["imagenet_lsvrc_2015_synsets.txt", "LOC_synset_mapping.txt", "imagenet_class_index.json", "meta.mat"]
)
def test_200_classes_take_their_indexes_in_the_1000(folder, tmp_path, classes):
    subset, every = (
        (folder / name).read_text().split() for name in ("imagenet_r_synsets.txt", "imagenet_lsvrc_2015_synsets.txt")
    )
    archive = files.put(tmp_path / "r.tar", make.tar({f"imagenet-r/{wnid}/art_0.jpg": TINY for wnid in subset}))
    assert [label for _, label in steps.planned(archive, classes=folder / classes)] == sorted(map(every.index, subset))
    assert [label for _, label in steps.planned(archive)] == list(range(200))


def test_imagenette_and_tiny_imagenet(folder, tmp_path):
    for name, separator, options in (
        ("noisy_imagenette.csv", ",", {"label_column": "noisy_labels_0"}),
        ("tiny_val_annotations_2col.txt", "\t", {}),
    ):
        rows = [line.split(separator) for line in (folder / name).read_text().splitlines()][len(options) :]
        archive = files.put(tmp_path / "in.tar", make.tar({f"top/{row[0]}": TINY for row in rows}))
        wnids = sorted({row[1] for row in rows})
        assert steps.planned(archive, label_file=folder / name, split="all", **options) == [
            (f"top/{row[0]}", wnids.index(row[1])) for row in rows
        ]
        if options:
            assert "--label-column" in steps.refusal(archive, label_file=folder / name)
