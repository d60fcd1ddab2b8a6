"""A labelled dataset, laid out at random, gives its true labels or a refusal whose advice leads to them.

IMAGENET_BEAM_LAYOUTS sets the number of datasets. With `pytest -s`, the tests print the shares refused.
"""

import json
import os
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from beam_pipeline import DataError
from tests.support import files, make, steps

LAYOUTS = int(os.environ.get("IMAGENET_BEAM_LAYOUTS", "60"))
IMAGE = make.jpeg(size=(8, 8))
WORDS = ["ant", "bee", "cat", "dog", "elk", "fox", "sea gull", "train"]
# With labels that cut across it, a class folder called `train` looks like a split. That is a question of its own.
ALL = {"split_column": "none"}
FOLDERS = [
    "{word}",
    "{wnid}",
    "{label}",
    "all/{word}",
    "{word}/images",
    "part_{coin}/{word}",
    "{word}/{place}",
    "{place}/{word}",
]
FOLDERS_BESIDE_A_LIST = ["images", "batch_{coin}", "{place}", "{word}", "{wnid}"]
# Each with the headers that it may have.
LABEL_COLUMNS = {
    "label": ["label", "class_id", "diagnosis"],
    "word": ["label", "category", "species"],
    "wnid": ["synset", "code"],
}
DECOY_COLUMNS = {
    "row": ["n", "id"],
    "width": ["width", "px"],
    "coin": ["fold", "flag"],
    "place": ["site"],
    "one": ["v"],
}
DECOY_COLUMNS |= {"score": ["p"], "caption": ["caption", "about"], "photo": ["photo_id", "ref"]}
DECOY_FILES = {
    "sample_submission.csv": ("id,label\n", "{file},0"),
    "images.txt": ("", "{row} {file}"),
    "folds.txt": ("", "{file} {coin}"),
    "boxes.csv": ("file,x,y,w,h\n", "{file},{coin},{row},{width},9"),
    "notes.txt": ("", "{file} {coin}"),
    "README.txt": ("A dataset.\n", "See the paper."),
}


@dataclass
class Split:
    name: str
    rows: list[dict]
    members: dict = field(default_factory=dict)

    @property
    def truth(self):
        return {row["path"]: row["label"] for row in self.rows}


def dataset(draw):
    """The class names, a train split with every class, and a validation split that may lack some."""
    words = sorted(draw.sample(WORDS, draw.randint(3, 6)))

    def split(name, labels):
        labels = [label for label in labels for _ in range(draw.randint(2, 7))]
        draw.shuffle(labels)
        return Split(name, [row(name, at, label) for at, label in enumerate(labels)])

    def row(split, at, label):
        truth = {
            "label": label,
            "word": words[label],
            "wnid": f"n{1000 + label:08d}",
            "file": f"{split[0]}{at:03d}.jpg",
        }
        decoys = {"row": at, "width": draw.randint(200, 204), "coin": at % 2, "place": ["east", "west"][at // 2 % 2]}
        decoys |= {
            "one": 1,
            "score": f"0.{at + 1}5",
            "caption": f"photo no {at}",
            "photo": draw.randrange(10**6, 10**9),
        }
        return truth | decoys

    every = range(len(words))
    return [split("train", every), split("validation", draw.sample(every, draw.randint(2, len(words))))]


def lay_out(splits, draw):
    """Gives each split its members, in one layout."""
    has_list = draw.random() < 0.6
    folder = draw.choice(["", "data/", "set/v1/{split}/"]) + draw.choice(FOLDERS_BESIDE_A_LIST if has_list else FOLDERS)
    kinds = draw.sample(list(LABEL_COLUMNS), draw.randint(1, 2))
    columns = {"file": "file"} | {kind: draw.choice(LABEL_COLUMNS[kind]) for kind in kinds}
    columns |= {kind: draw.choice(DECOY_COLUMNS[kind]) for kind in draw.sample(list(DECOY_COLUMNS), draw.randint(0, 3))}
    columns = dict(
        draw.sample(list({header: kind for kind, header in columns.items()}.items()), len(set(columns.values())))
    )
    list_name, has_header = draw.choice(["labels.csv", "info.tsv", "{split}.csv", "data.jsonl"]), draw.random() < 0.7
    decoys = draw.sample(list(DECOY_FILES), draw.randint(0, 2))
    for split in splits:
        for row in split.rows:
            row["path"] = f"{folder.format(split=split.name, **row)}/{row['file']}"
        split.members = dict.fromkeys(split.truth, IMAGE)
        if has_list:
            name = list_name.format(split=split.name)
            split.members[name] = as_text(split.rows, columns, name, has_header).encode()
        for name in decoys:
            header, line = DECOY_FILES[name]
            split.members[name] = (header + "".join(line.format(**row) + "\n" for row in split.rows)).encode()


def as_text(rows, columns, name, has_header):
    if name.endswith(".jsonl"):
        return "".join(json.dumps({header: row[kind] for header, kind in columns.items()}) + "\n" for row in rows)
    lines = [list(columns)] * has_header + [[str(row[kind]) for kind in columns.values()] for row in rows]
    return "".join(("\t" if name.endswith(".tsv") else ",").join(cells) + "\n" for cells in lines)


def groups(labels):
    return {frozenset(name for name in labels if labels[name] == label) for label in labels.values()}


def follow_advice(source, output, split, refusals):
    """Builds as a user would who knows which images belong together, and takes the choice that shows those classes."""
    options = {"split": split.name, "write": "binary", "recipe": {"size": 1, "resize": 1}}
    for _ in range(4):
        try:
            return steps.build(source, output, **options)
        except DataError as error:
            message = str(error)
        refusals.append(message)
        if "--numbering zero if class 0 is just absent" in message:
            options["numbering"] = "zero"
            continue
        if "divides the images by codes" in message and "train=NAME" in message:  # Here it is a class.
            options["split_column"] = "none"
            continue
        choices = steps.advice(message)
        if not choices:
            raise DataError(message)
        # Each choice must get past the refusal, whichever a user takes.
        results = [steps.labels(source, **ALL | options | choice, numbering="zero") for choice in choices]
        right = [choice for choice, found in zip(choices, results, strict=True) if groups(found) == groups(split.truth)]
        assert right, message
        options |= right[0]
    raise AssertionError(refusals)


def check(seed, folder):
    """Returns what became of the dataset: "built", "built after advice", or "built in the other order"."""
    draw = random.Random(seed)
    splits = dataset(draw)
    lay_out(splits, draw)
    sources = {split.name: files.put(folder / f"{split.name}.tar", make.tar(split.members)) for split in splits}
    result, refusals, output = "built", [], folder / "out"
    try:
        for split in draw.sample(splits, 2):
            follow_advice(sources[split.name], output, split, refusals)
    except DataError as error:
        assert "Build the split with the most classes first, into an empty folder" in str(error)
        result, output = "built in the other order", folder / "again"
        for split in splits:
            follow_advice(sources[split.name], output, split, refusals)
    for split in splits:
        assert dict(files.examples(output, split.name)) == split.truth
    return "built after advice" if refusals and result == "built" else result


def test_the_true_labels_or_advice_that_leads_to_them(tmp_path):
    results = Counter()
    for seed in range(LAYOUTS):
        try:
            results[check(seed, tmp_path / str(seed))] += 1
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
    print(f"\nOf {LAYOUTS} datasets, {1 - results['built'] / LAYOUTS:.0%} met a refusal: {dict(results)}")
    assert results["built"] > LAYOUTS / 3


def table_of(rows, columns, draw):
    """A CSV with these columns, given by header, in any order."""
    columns = dict(draw.sample(list(columns.items()), len(columns)))
    return as_text(rows, columns, "x.csv", has_header=True)


def decoys(draw, least=1):
    return {
        draw.choice(DECOY_COLUMNS[x]): x
        for x in draw.sample(["width", "coin", "place", "photo"], draw.randint(least, 3))
    }


LIST_NAMES = ["labels.csv", "train.csv", "metadata.csv", "annotations/gt.csv", "quality_list.txt"]


# Each kind returns the folder of an image, and the other members. It may set each row's split.
def plain_class_folders(rows, draw):
    return draw.choice(FOLDERS[:6]), draw.choice([{}, {"README.txt": "A dataset.\nSee the paper.\n"}])


def a_label_header(rows, draw):
    label = draw.choice([{"label": "label"}, {"class": "word"}, {"class_id": "label", "class_name": "word"}])
    table = table_of(rows, {draw.choice(["file", "key"]): "file"} | label | decoys(draw, 0), draw)
    return draw.choice(FOLDERS_BESIDE_A_LIST), {draw.choice(LIST_NAMES): table}


def only_a_decoy(rows, draw):
    bare = "".join(f"{row['file']} {row['coin']}\n" for row in rows)
    table = draw.choice([bare, table_of(rows, {"file": "file"} | decoys(draw), draw)])
    return draw.choice(FOLDERS[:6]), {draw.choice(LIST_NAMES): table}


def a_decoy_and_classes_in_the_names(rows, draw):
    for row in rows:
        row["file"] = f"{row['word']}_{row['row']}.jpg"
    return "images", {draw.choice(LIST_NAMES): table_of(rows, {"file": "file"} | decoys(draw), draw)}


def a_list_without_names(rows, draw):
    """Only the user can know how its rows go with the images, so the truth is in no menu."""
    return "{place}", {draw.choice(LIST_NAMES): table_of(rows, {"diagnosis": "label"} | decoys(draw), draw)}


def coded_splits(rows, draw):
    header, codes = draw.choice([("split", "012"), ("is_train", "10"), ("test", ["False", "True"]), ("set", "AB")])
    for row in rows:
        is_train = row is next(x for x in rows if x["label"] == row["label"]) or (
            row is not rows[-1] and draw.random() < 0.5
        )
        row |= {"code": codes[0] if is_train else draw.choice(codes[1:]), "is_train": is_train, "codes": codes}
    labels = draw.choice([{"label": "label"}, {}])
    table = table_of(rows, {"file": "file", header: "code"} | labels | decoys(draw, 0), draw)
    return "images" if labels else "{word}", {draw.choice(LIST_NAMES): table}


def cells_of_tags(rows, draw):
    """The class of each image is a set of tags, which is no label."""
    separator = draw.choice(["|", " ", ";", "+"])
    for row in rows:
        tags = [row["word"].replace(" ", "_"), *["night"] * row["coin"]]
        row["tags"] = separator.join(draw.sample(tags, len(tags)))
    return "images", {draw.choice(LIST_NAMES): table_of(rows, {"file": "file", "labels": "tags"}, draw)}


def outcome(source, rows):
    """Returns "built", "built after advice" or "refused". A wrong result fails, as does a menu without the truth."""
    truth = {row["path"]: row["label"] for row in rows if row.get("is_train", True)}
    options, result = {"split": "train"}, "built"
    while True:
        try:
            assert groups(steps.labels(source, **options)) == groups(truth)
            return result
        except DataError as error:
            message, result = str(error), "built after advice"
        if found := re.search(r"--split-column (\w+):", message):
            codes = rows[0]["codes"]
            options["split_column"] = f"{found[1]}:{codes[0]}=train," + ",".join(f"{x}=test" for x in codes[1:])
        elif "has a row for each image" in message or "is several labels" in message:
            return "refused"
        else:
            results = [(x, steps.labels(source, **ALL | options | x, numbering="zero")) for x in steps.advice(message)]
            options |= next(x for x, labels in results if groups(labels) == groups(truth))


KINDS = {
    plain_class_folders: {"built"},
    a_label_header: {"built"},
    only_a_decoy: {"built", "built after advice"},
    a_decoy_and_classes_in_the_names: {"built after advice"},
    a_list_without_names: {"refused"},
    coded_splits: {"built after advice"},
    cells_of_tags: {"refused"},
}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_no_kind_of_source_comes_out_wrong(tmp_path, kind):
    results = Counter()
    for seed in range(LAYOUTS // 4):
        draw = random.Random(seed)
        rows = dataset(draw)[0].rows
        folder, others = kind(rows, draw)
        for row in rows:
            row["path"] = f"{folder.format(**row)}/{row['file']}"
        members = {row["path"]: IMAGE for row in rows} | {name: text.encode() for name, text in others.items()}
        try:
            results[outcome(files.put(tmp_path / f"{seed}.tar", make.tar(members)), rows)] += 1
            assert results.keys() <= KINDS[kind]
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
    print(f"\n{kind.__name__}: {1 - results['built'] / results.total():.0%} met a refusal: {dict(results)}")
