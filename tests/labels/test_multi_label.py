"""--multi-label: each kind of list gives the right lists of labels or a refusal, and the commands cope with them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_pipeline
from beam_pipeline import DataError, UsageError
from beam_pipeline.cli import summary
from beam_pipeline.conversion.plan import read_members
from beam_pipeline.tfrecords import framing, tf_example
from tests.support import files, make, outputs, photos, steps

FORMATS = ("tfrecord", "parquet", "webdataset")
MULTI = {"multi_label": True, "write": "parquet"}
CLASSES = ["bird", "cat", "dog"]
LISTS = [[1, 2], [0], [], [0, 1, 2], [1], [2], [0, 2]]
TRUTH = {f"im{at}.jpg": labels for at, labels in enumerate(LISTS)}
NAMED = {name: [CLASSES[label] for label in labels] for name, labels in TRUTH.items()}


def cells(separator, of=NAMED, header="image,labels\n", row='{},"{}"\n'):
    return header + "".join(row.format(name, separator.join(map(str, own[::-1]))) for name, own in of.items())


def marks(no="0", yes="1", header="image,bird,cat,dog\n", separator=",", more=()):
    rows = ([name, *(yes if at in own else no for at in range(3)), *more] for name, own in TRUTH.items())
    return header + "".join(separator.join(row) + "\n" for row in rows)


def row_per_label(header="image,label\n", row="{},{}\n"):
    return header + "".join(sorted((row.format(name, x) for name, own in NAMED.items() for x in own or [""]), key=len))


def coco():
    pairs = [(at, label) for at, own in enumerate(LISTS) for label in own * 2]
    return {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(TRUTH)],
        "annotations": [{"image_id": at, "category_id": 10 * label + 1} for at, label in pairs],
        "categories": [{"id": 10 * at + 1, "name": name} for at, name in enumerate(CLASSES)],
    }


WITH_NAMES = {
    "bars": cells("|"),
    "semicolons": cells("; "),
    "commas": cells(","),
    "commas and spaces": cells(", "),
    "spaces": cells(" "),
    "plus signs": cells("+"),
    "bars without a header": cells("|", header="", row="{},{}\n"),
    "names without extensions": cells(";", row="{},{}\n").replace(".jpg", ""),
    "Python's lists": "image,labels\n" + "".join(f'{name},"{own}"\n' for name, own in NAMED.items()),
    "NumPy's arrays": "image,labels\n" + "".join(f"{x},{str(own).replace(',', '')}\n" for x, own in NAMED.items()),
    "rows of any length": cells(",", header="", row="{},{}\n"),
    "JSON by name": json.dumps(NAMED),
    "JSON records": json.dumps([{"file": name, "labels": own} for name, own in NAMED.items()]),
    "COCO": json.dumps(coco()),
    "FiftyOne": json.dumps({"classes": CLASSES, "labels": TRUTH}),
    "multi-hot": marks(),
    "multi-hot from pandas": marks("False", "True"),
    "CelebA's CSV": marks("-1"),
    "CelebA's text": marks("-1", " 1", f"{len(TRUTH)}\nbird cat dog \n", " "),
    "a row per label": row_per_label(),
    "all cells in quotes": row_per_label('"image","label"\n', '"{}","{}"\n'),
}
WITH_NUMBERS = {
    "numbers in a cell": cells(" ", TRUTH, row="{},{}\n").replace(".jpg", ""),
    "numbers after the name": cells(" ", TRUTH, "", "{} {}\n"),
    "lists in name order": json.dumps(LISTS),
}
KINDS = WITH_NAMES | WITH_NUMBERS


@pytest.fixture
def source(pack):
    return pack(*TRUTH)


def planned(source, **options):
    """The list of labels by the image's name, and the names of the classes."""
    stepper = steps.Stepper(source, "/nowhere", dry_run=True, **MULTI | options)
    ((plan, _),) = stepper.plans().values()
    members = [member for task in plan.tasks for member in read_members(task)[0]]
    return {x.name: json.loads(x.columns)["labels"] for x in members}, [x.name for x in plan.schema.classes]


def stored(folder, format="parquet", split="validation"):
    examples = outputs.read(folder, format, split)
    assert {example.label for example in examples} == {-1}
    return {example.name: example.others["labels"] for example in examples}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_list(source, listed, kind):
    assert planned(source, label_file=listed(KINDS[kind])) == (TRUTH, CLASSES if kind in WITH_NAMES else [])


@pytest.mark.parametrize("kind", KINDS)
def test_without_the_flag_the_refusal_names_it(source, listed, kind):
    assert "--multi-label" in steps.refusal(source, label_file=listed(KINDS[kind]))


@pytest.mark.parametrize("kind", ["bars", "spaces", "COCO", "multi-hot", "CelebA's text", "a row per label"])
def test_a_list_in_the_source(pack, kind):
    source = pack(*TRUTH, others={"list.json" if kind == "COCO" else "list.txt": KINDS[kind]})
    assert "--multi-label" in steps.refusal(source)
    assert planned(source) == (TRUTH, CLASSES)


def test_the_menu_offers_the_flag_for_a_column_of_tags(pack):
    source = pack(*TRUTH, others={"planet.csv": cells(" ", header="image_name,tags\n")})
    (options,) = steps.advice(steps.refusal(source))
    assert options["multi_label"]
    assert planned(source, **options) == (TRUTH, CLASSES)


def test_celebas_count_is_no_image_and_its_partition_divides(pack):
    names = ["1.jpg", "2.jpg", "3.jpg"]
    attributes = "3\nBald Young\n1.jpg -1  1\n2.jpg  1 -1\n3.jpg  1  1\n"
    partition = "".join(f"{name} {code}\n" for name, code in zip(names, "011", strict=True))
    source = pack(*names, others={"list_attr_celeba.txt": attributes, "list_eval_partition.txt": partition})
    found = planned(source, split="test", split_column="list_eval_partition.txt:0=train,1=test")
    assert found == ({"2.jpg": [0], "3.jpg": [0, 1]}, ["Bald", "Young"])


def test_real_readers_open_the_lists_and_the_output_is_a_source_again(source, listed, tmp_path):
    out = tmp_path / "out"
    outcome = beam_pipeline.build(source, out, label_file=listed(cells("|")), multi_label=True, write=FORMATS)
    assert (outcome.multi_label, outcome.labelled, outcome.class_count) == (True, True, 3)
    assert "Multi-label: 3 images with several labels, 3 with one and 1 with none, in 3 of 3 classes." in outcome.notes
    for format in FORMATS:
        assert stored(out, format) == TRUTH
        shards = outputs.shards(out, format)
        assert "--multi-label" in steps.refusal(shards)
        lists, classes = planned(shards)
        assert (list(lists.values()), classes) == (LISTS, CLASSES if format == "parquet" else [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (cells(" ").replace("dog", "hot dog"), "line 2: 'hot dog cat' may be one label or several"),
        (cells("|", {x: [f"name, {x}"] for x in TRUTH}), "line 2: 'name, im0.jpg' may be one label or several"),
        (cells("|", {x: ["3,0"] for x in TRUTH}), "'3,0' may be one label or several"),
        (cells("|").replace("dog|bird", "dog;bird"), "line 8: 'dog;bird' may itself be several labels"),
        (cells("|").replace("dog|bird", "dog|Bird"), "only in case or the like"),
        (cells("|").replace("dog|bird", "[dog, bird]"), "line 8: '[dog, bird]' is no list of labels"),
        (cells(",", row="{},{}\n"), "line 2: 'cat' stands under no header"),
        (cells("|", {x: [] for x in TRUTH}), "every image has an empty list of labels"),
        (cells("|").replace('im2.jpg,""\n', ""), "1 image of 7 has no label: im2.jpg"),
        (json.dumps(NAMED | {"im2.jpg": None}), "1 image of 7 has no label: im2.jpg"),
        (json.dumps({x: [int(at in own) for at in range(3)] for x, own in TRUTH.items()}), "a mark for each class"),
        (json.dumps([[x + 1 for x in own] for own in LISTS]), "with no 0, so their meaning is in doubt"),
        (json.dumps(LISTS[1:]), "it needs as many images"),
        (marks().replace("im1.jpg,1,0", "im1.jpg,1,-1"), "line 3: '-1' in column 3 (cat) says neither yes nor no"),
        (marks().replace("im1.jpg,1,0", "im1.jpg,1,"), "line 3: '' in column 3 (cat) says neither yes nor no"),
        (marks().replace("im1.jpg,1,0", "im1.jpg,1,o"), "line 3: column 3 (cat) has 'o'"),
        (marks(header="image,bird,cat,dog,fox\n"), "line 2: column 5 (fox) has ''"),
        (marks(header="image,cat,cat,dog\n"), "two columns are called 'cat'"),
        (marks(header="image,target,cat,dog\n"), "--label-column target"),
        (json.dumps([{"file": x} | {f"c{at}": 1 for at in range(70)} for x in TRUTH]), "too many columns"),
        (row_per_label("image,label,Confidence\n", "{},{},1\n") + "im1.jpg,dog,0\n", "'0' in column 3 (Confidence)"),
        (row_per_label("image,label,score\n", "{},{},0.9\n") + "im1.jpg,dog,0.0\n", "'0.0' in column 3 (score)"),
        (row_per_label("image,label,there\n", "{},{},yes\n") + "im1.jpg,dog,no\n", "'no' in column 3 (there)"),
        ("image,label,label2\n" + "".join(f"{x},cat,dog\n" for x in TRUTH), "column 3 (label2) may hold further"),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_what_is_in_doubt_is_refused(source, listed, content, message):
    assert message in steps.refusal(source, label_file=listed(content), **MULTI)


def test_names_with_spaces(source, listed):
    names = ["bird", "cat", "hot dog"]
    assert planned(source, label_file=listed(cells("|").replace("dog", "hot dog"))) == (TRUTH, names)
    assert planned(source, label_file=listed(json.dumps(NAMED).replace("dog", "hot dog"))) == (TRUTH, names)
    one_each, classes = listed(cells("|", {x: ["hot dog"] for x in TRUTH})), listed("\n".join(names), "classes.txt")
    assert planned(source, label_file=one_each, classes=classes)[0] == {name: [2] for name in TRUTH}


def test_classes_decide_the_numbers_and_settle_the_separator(pack, listed):
    source, classes = pack("a.jpg", "b.jpg"), listed("dog\nfox\ncat\n", "classes.txt")
    file = listed("image,labels\na.jpg,cat dog\nb.jpg,fox\n")
    assert "may be one label or several" in steps.refusal(source, label_file=file, **MULTI)
    assert "--multi-label" in steps.refusal(source, label_file=file, classes=classes)
    assert planned(source, label_file=file, classes=classes, expect_classes=3)[0] == {"a.jpg": [0, 2], "b.jpg": [1]}


def test_spaces_between_numbers_do_not_pass_for_the_separator_of_columns(pack, listed):
    source, file = pack("a.jpg", "b.jpg"), listed("id,attribute_ids\na,0 2\nb,1 2 3\n")
    assert "Pass --multi-label" in steps.refusal(source, label_file=file)
    assert planned(source, label_file=file)[0] == {"a.jpg": [0, 2], "b.jpg": [1, 2, 3]}


def test_wnids_lose_their_boxes(pack, listed):
    file = listed("ImageId,PredictionString\na,n00000002 1 2 3 4 n00000001 5 6 7 8\nb,n00000002 1 2 3 4\n")
    assert planned(pack("a.jpg", "b.jpg"), label_file=file)[0] == {"a.jpg": [0, 1], "b.jpg": [1]}


def test_one_label_per_image_gives_lists_of_one(pack):
    source = pack("big cat/1.jpg", "dog/2.jpg")
    assert planned(source) == ({"big cat/1.jpg": [0], "dog/2.jpg": [1]}, ["big cat", "dog"])


def test_lists_in_sidecars(pack):
    source = pack(*TRUTH, others={f"{name}.json": json.dumps({"labels": own}) for name, own in NAMED.items()})
    assert "--multi-label" in steps.refusal(source)
    assert planned(source) == (TRUTH, CLASSES)


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"_type": "Sequence", "feature": x}])
def test_hugging_faces_lists_of_class_labels(tmp_path, wrap):
    def parquet(lists):
        features = {"labels": wrap({"_type": "ClassLabel", "names": [*CLASSES, "unused"]})}
        table = pa.table({"image": [{"bytes": photos.photo(x), "path": x} for x in TRUTH], "labels": lists})
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "in.parquet")
        return tmp_path / "in.parquet"

    assert "--multi-label" in steps.refusal(parquet(LISTS))
    assert planned(parquet(LISTS)) == (TRUTH, [*CLASSES, "unused"])
    assert "1 image of 7 has no label" in steps.refusal(parquet([None, *LISTS[1:]]), **MULTI)
    assert "the file names 4 classes" in steps.refusal(parquet([[0, 4], *LISTS[1:]]), **MULTI)


def test_several_labels_in_classic_shards(tmp_path):
    pieces = []
    for name, own in TRUTH.items():
        features = {"image/encoded": photos.photo(name), "image/filename": name}
        framing.write(
            tf_example.serialise(features | {"image/class/label": tf_example.Values("int", own)}), pieces.append
        )
    shard = files.put(tmp_path / "in.tfrecord", b"".join(pieces))
    assert "--multi-label" in steps.refusal(shard)
    assert planned(shard)[0] == TRUTH


def test_only_classes_keeps_every_image(source, listed):
    found = planned(source, label_file=listed(marks()), only_classes=listed("dog\ncat\n", "only.txt"))
    assert found == (dict(zip(TRUTH, [[0, 1], [], [], [0, 1], [1], [0], [0]], strict=True)), ["dog", "cat"])


def test_further_columns(source, listed, tmp_path):
    file = listed(marks(header="image,bird,cat,dog,age\n", more=["31"]))
    assert "--keep-columns" in steps.refusal(source, label_file=file, **MULTI)
    steps.build(source, tmp_path / "out", label_file=file, keep_columns="age", **MULTI)
    assert [x.others for x in outputs.read(tmp_path / "out", "parquet")] == [{"labels": x, "age": 31} for x in LISTS]


def test_a_row_per_label_may_select_images_and_have_columns_that_its_rows_agree_on(source, listed):
    file = listed(row_per_label("image,label,age\n", "{},{},31\n"))
    assert planned(source, label_file=file, select=file, keep_columns="age")[0] == TRUTH
    assert "is listed twice" in steps.refusal(source, label_file=file, keep_columns="label_text=label", **MULTI)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_class": 1}, "--per-class needs one class per image"),
        ({"split": "train", "holdout": "test=2"}, "give a share"),
        ({"keep_columns": "labels"}, "--keep-columns NEW=labels"),
        ({"versioned": True, "max_change": "5%"}, "--max-change counts relabelled images"),
    ],
)
def test_options_that_need_one_class_are_refused(source, listed, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        steps.build(source, tmp_path / "out", label_file=listed(cells("|")), **MULTI | options)


def test_holdout_gives_each_split_each_class(pack, listed, tmp_path):
    named = {f"{at}.jpg": ["common", "rare"] if at < 2 else ["common"] for at in range(40)}
    options = {"label_file": listed(cells("|", named)), "split": "train", "holdout": "test=5%"}
    steps.build(pack(*named), tmp_path / "out", **MULTI | options)
    train, test = (stored(tmp_path / "out", split=split) for split in ("train", "test"))
    assert train | test == {name: list(range(len(own))) for name, own in named.items()}
    assert len(train) + len(test) == 40
    assert [0, 1] in train.values()
    assert [0, 1] in test.values()


def test_boxes_of_all_classes_are_kept(source, listed, tmp_path):
    boxes = listed("image,class,xmin,ymin,xmax,ymax\nim0.jpg,cat,1,1,4,4\nim0.jpg,dog,2,2,6,6\n", "boxes.csv")
    outcome = steps.build(source, tmp_path / "out", label_file=listed(cells("|")), boxes=boxes, **MULTI)
    assert len(outputs.read(tmp_path / "out", "parquet")[0].boxes) == 2
    assert any("none with its class" in note for note in outcome.notes)


def test_splits_share_their_classes_and_their_kind_of_labels(source, pack, listed, tmp_path):
    out, other = tmp_path / "out", pack("x.jpg", "y.jpg", name="other.tar")
    steps.build(source, out, label_file=listed(cells("|")), split="train", **MULTI)
    one_each = listed("x.jpg cat\ny.jpg dog\n", "one.txt")
    with pytest.raises(DataError, match="train has --multi-label and validation does not"):
        steps.build(other, out, label_file=one_each, write="parquet")
    steps.build(other, out, label_file=listed("x.jpg dog cat\ny.jpg dog\n", "several.txt"), **MULTI)
    assert stored(out) == {"x.jpg": [1, 2], "y.jpg": [2]}
    replaced = steps.build(other, out, label_file=one_each, write="parquet", overwrite=True)
    assert any(note.startswith("Warning: train has --multi-label") for note in replaced.notes)


def test_a_config_cannot_mix_kinds_but_may_have_an_unlabelled_split(source, pack, listed, tmp_path):
    def build(**test):
        train = {"input": str(source), "label_file": str(listed(cells("|")))}
        splits = {"train": train, "test": {"input": str(pack("cat/x.jpg", "dog/y.jpg", name="test.tar")), **test}}
        return steps.build(None, tmp_path / "out", config=MULTI | {"splits": splits})

    with pytest.raises(UsageError, match="train has --multi-label and test does not"):
        build(multi_label=False)
    assert [split.labelled for split in build(labels_from="none").splits] == [True, False]
    assert stored(tmp_path / "out", split="test") == {"cat/x.jpg": [], "dog/y.jpg": []}


def test_a_rebuild_keeps_the_labels_and_does_not_call_new_lists_the_same(source, listed, tmp_path):
    def rebuild(named):
        return steps.build(source, tmp_path / "out", label_file=listed(cells("|", named)), versioned=True, **MULTI)

    rebuild(NAMED)
    outcome = rebuild(NAMED | {"im2.jpg": ["cat"]})
    said = "\n".join(summary.of_build(outcome, 1))
    assert stored(outcome.folder) == TRUTH | {"im2.jpg": [1]}
    assert "lists of labels are not compared" in said
    assert "the same images and labels" not in said
    assert stored(rebuild(NAMED | {"im2.jpg": ["ant", "cat"]}).folder) == TRUTH | {"im2.jpg": [1, 3]}


def test_what_the_commands_say(pack, tmp_path):
    source, out = pack(*TRUTH, others={"list.csv": cells("|")}), tmp_path / "out"
    assert "# multi_label = true" in make.cli("inspect", source).stdout
    dry_run = "\n".join(summary.of_build(steps.build(source, out, dry_run=True, **MULTI), 1))
    assert "7 images, 3 classes" in dry_run
    assert "lists of 0 to 2" in dry_run
    assert "  im0.jpg  [1, 2]  cat | dog\n  im1.jpg  [0]  bird\n  im2.jpg  []\n" in dry_run
    steps.build(source, out, **MULTI)
    info = make.cli("info", out).stdout
    assert "7 images, 3 classes" in info
    assert "in the list `labels`" in info
    audit = make.cli("audit", out).stdout
    assert "the lists of --multi-label are not read" in " ".join(audit.split())
    assert "bird" not in audit
    assert make.cli("report", out, "--output", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert "Each example has a list of labels" in page
    assert "no label" not in page


@pytest.mark.slow
def test_the_real_labels_of_imagenets_validation_set(real_data, tmp_path):
    file = real_data / "labels" / "real.json"
    names = [f"ILSVRC2012_val_{number:08d}.JPEG" for number in range(1, 50_001)]
    truth = {name: sorted(set(own)) for name, own in zip(names, json.loads(file.read_text()), strict=True)}
    whole, part = (make.tar(dict.fromkeys(some, make.jpeg(0, (2, 2)))) for some in (names[::-1], names[5:50:3]))
    lists, classes = planned(
        files.put(tmp_path / "val.tar", whole), label_file=file, classes=file.with_name("LOC_synset_mapping.txt")
    )
    assert (lists, len(classes)) == (truth, 1000)
    assert sum(not own for own in lists.values()) == 3163
    lists, _ = planned(files.put(tmp_path / "part.tar", part), label_file=file, on_missing_image="skip")
    assert lists == {name: truth[name] for name in names[5:50:3]}
