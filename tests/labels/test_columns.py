"""What works on whole columns gives what the careful code gives for each row."""

import json
import random

import numpy as np
import pytest

from beam_pipeline.base import texts
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.texts import Texts
from beam_pipeline.conversion import plan
from beam_pipeline.errors import DataError
from beam_pipeline.labels import matching
from beam_pipeline.selection import join
from beam_pipeline.sources import names
from beam_pipeline.tables import table, text
from beam_pipeline.tables.files import ListFile
from tests.support import steps

ODD = ["", " ", "\t", ",", ";", "|", ":", '"', "'", "=", "é", "\xa0", "\x1f", "\n", "\\", "b.JPG", "7", " b.jpg"]


def parsed(content):
    try:
        rows = table.parse(ListFile("a.txt", content.encode()), Limits())
    except DataError as error:
        return str(error)
    return [list(column) for column in rows.columns], list(rows.places), rows.unit


def test_plain_lines_are_cut_as_any_others_are(monkeypatch):
    contents = []
    for seed in range(600):
        draw = random.Random(seed)
        separator, width = draw.choice(" ,;\t|:"), draw.randint(1, 3)
        content = "".join(separator.join([f"d/{at}.jpg", "3", "red"][:width]) + "\n" for at in range(3))
        at = draw.randrange(len(content))
        contents.append(content[:at] + draw.choice(ODD) + content[at + draw.randrange(2) :])
    plain_width, widths = table._plain_width, []
    monkeypatch.setattr(table, "_plain_width", lambda *given: widths.append(plain_width(*given)) or widths[-1])
    quickly = list(map(parsed, contents))
    monkeypatch.setattr(table, "_plain_width", lambda *given: 0)
    assert quickly == list(map(parsed, contents))
    assert sum(map(bool, widths)) > 100 and widths.count(0) > 100


@pytest.mark.parametrize("length", [0, 499_999, 500_000, 500_001])
@pytest.mark.parametrize("end", ["", "\n", "\n\n", "\nb", "\n\nb\n"])
def test_lines_are_the_same_across_batches(length, end):
    content = ("x" * 99 + "\n") * (length // 100) + "y" * (length % 100) + end
    assert list(text.lines(content, ListFile("a", content.encode()), Limits())) == content.split("\n")


@pytest.mark.parametrize("weak_hash", [False, True])
def test_names_found_at_once_are_those_found_one_by_one(weak_hash, monkeypatch):
    draw = random.Random(0)

    def path():
        return "/".join([*draw.choices("abcd", k=draw.randrange(4)), draw.choice("xXyz") + str(draw.randrange(40))])

    members = Texts.of([path() + draw.choice([".jpg", ".png", ".txt", "_n01234567.jpg"]) for _ in range(300)])
    given = [
        draw.choice(["", "./", "/home/"]) + path() + draw.choice([".jpg", ".JPG", ".txt", ""]) for _ in range(2000)
    ]
    expected = [matching.Matcher(members, bool).find(name, "a/") for name in given[:300]]
    if weak_hash:  # Many keys then share a hash.
        for module in (texts, matching):
            monkeypatch.setattr(module, "hash", lambda key: hash(key) % 2000 << 20, raising=False)
    matcher = matching.Matcher(members, bool)
    assert [matcher.find(name, "a/") for name in given[:300]] == expected
    numbers, is_by_path = matcher.find_obvious(given, "a/")
    assert is_by_path.any() and (~is_by_path & (numbers >= 0)).any()
    for row in np.flatnonzero(numbers >= 0):
        found, rule = matcher.find(given[row], "a/")
        assert (list(found), rule) == ([numbers[row]], matching.BY_PATH if is_by_path[row] else matching.BY_SUFFIX)


def test_the_patterns_for_columns_agree_with_the_tests_of_one_name():
    paths = ["a.JPG", "a.jpg\n", "a.jpg/b", "jpg", ".jpg", "a.j2\u212a", ".a/b.jpg", "../b.jpg", "a/.../b", "a/..b/c"]
    assert Texts.of(paths).matching(names.IMAGE_NAME).tolist() == list(map(names.is_image, paths))
    hidden = Texts.of(map(names.folder, paths)).matching(names.IN_HIDDEN_FOLDER)
    assert [path for path, is_hidden in zip(paths, hidden, strict=True) if is_hidden] == [paths[6], *paths[8:]]


def test_images_whose_keys_start_alike_are_shuffled_by_the_whole_key(pack, monkeypatch):
    paths = [f"c{at % 2}/{at}.jpg" for at in range(300)]
    monkeypatch.setattr(join, "_SORTED_KEY_BYTES", 1)
    shuffled = [name for name, _ in steps.planned(pack(*paths), order="shuffle", seed=3)]
    assert shuffled == sorted(paths, key=lambda name: join.shuffle_key(3, name))


def test_a_plans_json_is_that_of_the_standard_library():
    for cells in ([-1, 2**62], ["", "a/b.jpg"], *([f"a{chr(code)}"] for code in (*range(0x81), 0x2028, 0x1F600))):
        assert plan._as_json(cells) == json.dumps(cells, separators=(",", ":")).encode()


def test_the_labels_and_the_deal_do_not_depend_on_the_size_of_a_batch(pack, tmp_path, monkeypatch):
    paths = [f"top/c{at % 3}/{at}.jpg" for at in range(50)]
    (tmp_path / "list.txt").write_text("".join(f"{x[4 * (at % 2) :]} {at % 5}\n" for at, x in enumerate(paths)))

    def plans():
        options = {"label_file": tmp_path / "list.txt", "holdout": "validation=2,test=0.2", "dry_run": True}
        found = steps.Stepper(pack(*paths), "/nowhere", **options).plans()
        return {split: examples for split, (_, examples) in found.items()}

    whole = plans()
    for module in ("base.texts", "labels.lists"):
        monkeypatch.setattr(f"beam_pipeline.{module}.BATCH_ROWS", 7)
    assert plans() == whole
    assert dict(x for split in whole.values() for x in split) == {x: at % 5 for at, x in enumerate(paths)}
