"""--model, with a real ONNX file whose "classifier" reads each picture's class off its colour."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from beam_pipeline import DataError, UsageError
from beam_pipeline.cli.main import main
from tests.support import audits, files, make, steps
from tests.support.audits import audit

WNIDS = [f"n{10_000_000 + index:08d}" for index in range(1000)]
# A stand-in for the devkit's order: id 1 is the class with index 0, id 2 that with 7, and so on.
DEVKIT_ID = {7 * at % 1000: at + 1 for at in range(1000)}
CLASSES = [*range(5, 1000, 25), 999]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def colour(index):
    return tuple(10 + 25 * int(digit) for digit in f"{index:03d}")


def picture(index, number=0):
    """The size makes pictures of one class differ."""
    return make.encoded(Image.new("RGB", (8 + number, 8), colour(index)), "PNG")


def model_file(path, *, shape=("N", 3, 16, 16), classes=1000, softmax=False, outputs=("y",)):
    """It takes an image's mean colour, and scores each class by how near its own is.

    Beside those scores, `y`, its outputs may be the `best` class, the `order` of all, or the `mean` colour.
    """
    centres = (np.array([colour(index) for index in range(1000)]) / 255 - MEAN) / STD
    centres = np.vstack([np.full((max(0, classes - 1000), 3), 9), centres])[:classes].astype(np.float32)
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[1, 2] if shape[3] == 3 else [2, 3], keepdims=0),
        helper.make_node("Gemm", ["mean", "weights", "bias"], ["scores"]),
        helper.make_node("Softmax" if softmax else "Identity", ["scores"], ["y"]),
        helper.make_node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
        helper.make_node("Constant", [], ["k"], value_ints=[classes]),
        helper.make_node("TopK", ["scores", "k"], ["sorted", "order"]),
    ]
    constants = {"weights": 20 * centres.T, "bias": -10 * (centres**2).sum(axis=1)}
    given = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    types = {"best": TensorProto.INT64, "order": TensorProto.INT64}
    results = [helper.make_tensor_value_info(name, types.get(name, TensorProto.FLOAT), None) for name in outputs]
    graph = helper.make_graph(
        nodes, "colours", given, results, [numpy_helper.from_array(x, name) for name, x in constants.items()]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return str(path)


@pytest.fixture
def model(tmp_path):
    return model_file(tmp_path / "model.onnx")


@pytest.fixture
def devkit_map(tmp_path):
    return str(files.put(tmp_path / "map.txt", "".join(f"{WNIDS[x]} {id} thing_{x}\n" for x, id in DEVKIT_ID.items())))


def built(tmp_path, label_of=lambda index: index, indexes=CLASSES, copies=1, **options):
    members = {f"{index}_{at}.png": (picture(index, at), label_of(index)) for index in indexes for at in range(copies)}
    listed = make.label_list((name, label) for name, (_, label) in members.items())
    archive = files.put(tmp_path / "in.tar", make.tar({name: data for name, (data, _) in members.items()}))
    options = {"write": "tfrecord", "numbering": "zero", "overwrite": True} | options
    return steps.build(archive, tmp_path / "out", label_file=files.put(tmp_path / "list.txt", listed), **options).folder


@pytest.mark.parametrize(
    ("label_of", "numbering", "flags"),
    [
        (lambda index: index + 1, "zero", "--numbering one"),
        (lambda index: index, "one", "--numbering zero"),
        (DEVKIT_ID.get, "zero", "--numbering devkit --classes meta.mat"),
        (DEVKIT_ID.get, "one", "--numbering devkit --classes meta.mat"),
        (lambda index: index + 1, "devkit", "--numbering one"),
    ],
)
def test_a_wrong_numbering_is_named_with_the_flag_that_mends_it(
    tmp_path, model, devkit_map, capsys, label_of, numbering, flags
):
    def build_and_audit(numbering):
        out = built(tmp_path, label_of, numbering=numbering, classes=devkit_map if numbering == "devkit" else None)
        return main(["audit", out, "--model", model, "--classes", devkit_map]), capsys.readouterr().out

    code, said = build_and_audit(numbering)
    assert (code, f"Build validation again with {flags}\n" in said, "as built 0%" in said) == (1, True, True)
    code, said = build_and_audit(flags.split()[1])
    assert (code, "right in validation" in said, "as built 100%" in said) == (0, True, True)


def test_a_flag_that_was_used_already_is_not_advised(tmp_path, model):
    (agreement,) = audit(built(tmp_path, lambda index: index - 1), model=model).agreements
    assert (agreement.verdict, agreement.flags) == ("wrong", "1 added to each number in its list")


def test_without_the_map_another_order_is_suspected_and_not_blamed(tmp_path, model):
    found = audit(built(tmp_path, DEVKIT_ID.get, [*CLASSES, 993], copies=2), model=model)
    assert not found.has_faults and "another order. That is most often the devkit's" in found.not_checked[0]


def test_wrong_preprocessing_does_not_blame_the_labels(tmp_path, model, devkit_map):
    found = audit(built(tmp_path, copies=2), model=model, model_values="none", classes=devkit_map, suspects=5)
    assert (found.agreements[0].verdict, found.has_faults, found.suspects) == ("unclear", False, ())
    assert "may want other --model-values" in found.not_checked[0]


@pytest.mark.parametrize(
    ("kind", "write"),
    [
        ({"shape": (1, 16, 16, 3)}, "binary"),
        ({"classes": 1001, "softmax": True}, "parquet"),
        ({"shape": (5, 3, "H", "W")}, "tfds"),
        ({"classes": 1001, "softmax": True, "outputs": ("best", "y")}, "tfrecord"),
        ({"shape": (5, 3, 16, 16), "outputs": ("mean", "order", "y", "best")}, "tfrecord"),
        ({"softmax": True, "outputs": ("sorted", "y")}, "tfrecord"),
    ],
)
def test_models_as_they_are_exported(tmp_path, kind, write):
    (agreement,) = audit(built(tmp_path, write=write), model=model_file(tmp_path / "other.onnx", **kind)).agreements
    assert (agreement.verdict, agreement.shares["as built"], agreement.sampled) == ("right", 1, len(CLASSES))


def test_a_large_split_is_sampled_all_over_and_suspects_come_from_all_of_it(tmp_path, model, capsys):
    wrong = {3: 700, 301: 20, 599: 8}
    out = built(tmp_path, lambda index: wrong.get(index, index) if index < 650 else index - 650, range(1000), shards=3)
    assert 0.6 < audit(out, model=model).agreements[0].shares["as built"] < 0.7
    out = built(tmp_path, lambda index: wrong.get(index, index), range(600), shards=3)
    assert main(["audit", out, "--model", model, "--suspects", "3", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    guesses = {suspect["example"]["name"]: suspect["model_labelled_as"] for suspect in found["suspects"]}
    assert (guesses, found["agreements"][0]["sampled"]) == ({f"{x}_0.png": f"class {x}" for x in wrong}, 256)


def test_a_subset_is_matched_by_wnid_and_other_classes_get_a_message(tmp_path, model, devkit_map):
    def in_folders(name_of):
        return {
            "train": {f"{name_of(index)}/{at}.png": picture(index, at) for index in (7, 400, 950) for at in range(3)}
        }

    subset = audits.build(tmp_path / "subset", in_folders(WNIDS.__getitem__))
    assert audit(subset, model=model, classes=devkit_map).agreements[0].shares["as built"] == 1
    assert "Pass --classes with a list of ImageNet's 1,000" in audit(subset, model=model).not_checked[0]
    found = audit(audits.build(tmp_path / "other", in_folders("plant{}".format)), model=model, classes=devkit_map)
    assert (
        found.agreements == ()
        and "(plant400, plant7, plant950), which are not among ImageNet's" in found.not_checked[0]
    )


@pytest.mark.parametrize(("classes", "indexes"), [(1000, [7, 400, 950]), (1001, [8, 401, 951])])
def test_for_a_subset_that_is_numbered_from_0_the_models_indexes_are_named(
    tmp_path, devkit_map, capsys, classes, indexes
):
    members = {f"{WNIDS[index]}/{at}.png": picture(index, at) for index in (7, 400, 950) for at in range(3)}
    out, model = audits.build(tmp_path, {"train": members}), model_file(tmp_path / "model.onnx", classes=classes)
    command = ["audit", out, "--model", model, "--classes", devkit_map, "--suspects", "1"]
    assert main(command) == 0
    said = capsys.readouterr().out
    assert "not the model's in train" in said and "right in train" not in said and "model-labelled" in said
    assert f"for the labels 0 to 2, it uses the indexes {', '.join(map(str, indexes))} " in said
    assert main([*command, "--json"]) == 0
    (agreement,) = json.loads(capsys.readouterr().out)["agreements"]
    assert (agreement["verdict"], agreement["model_indexes"]) == ("own", indexes)
    assert main(["report", out, "--output", str(tmp_path / "report.html")]) == 0
    assert "it uses the indexes" in (tmp_path / "report.html").read_text()


def test_for_such_a_subset_without_wnids_the_models_usual_guesses_are_named(tmp_path, model):
    subset = [7, 200, 400, 950]
    found = audit(built(tmp_path, subset.index, subset, copies=3), model=model)
    assert "usual guesses (7 for label 0, 200 for label 1, 400 for label 2, ...)" in found.not_checked[0]


def test_a_background_class_is_mentioned(tmp_path, capsys):
    assert main(["audit", built(tmp_path), "--model", model_file(tmp_path / "model.onnx", classes=1001)]) == 0
    said = capsys.readouterr().out
    assert "right in validation" in said and "its argmax is the label plus 1" in said


def test_what_is_no_such_model_or_list_is_refused(tmp_path, model, capsys):
    out = built(tmp_path)
    for options, error, message in (
        ({"model": str(tmp_path / "absent.onnx")}, UsageError, "does not exist"),
        ({"model": str(tmp_path / "in.tar")}, DataError, "is not an ONNX model"),
        ({"model": model_file(tmp_path / "ten.onnx", classes=10)}, DataError, "gives 10 numbers for an image"),
        ({"model": "resnet18"}, UsageError, "pip install timm"),
        (
            {"model": model, "classes": str(files.put(tmp_path / "c.txt", "n01440764\n"))},
            DataError,
            "has 1 wnid, and must",
        ),
    ):
        with pytest.raises(error, match=message):
            audit(out, **options)
    assert main(["audit", out, "--suspects", "3"]) == 2 and "--suspects needs --model" in capsys.readouterr().err
    assert main(["audit", out, "--neer"]) == 2 and "Did you mean --near?" in capsys.readouterr().err
