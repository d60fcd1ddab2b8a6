"""The report, as a parser sees it."""

import base64
import io
import shutil
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline.cli import commands
from beam_pipeline.cli.arguments import parse
from tests.support import audits, files, make

COLOURS = {"blue": (20, 40, 220), "green": (30, 200, 60), "red": (230, 10, 50)}
SUBJECTS = ["red"] * 15 + ["green"] * 10 + ["blue"] * 5


class Page(HTMLParser):
    def __init__(self, url):
        super().__init__()
        self._tree = TreeBuilder()
        self.feed(files.get(url).decode())
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag in ("img", "meta"):
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def part(self, id):
        return self.root.find(f".//*[@id='{id}']")

    def text(self, id):
        return "".join(self.part(id).itertext())

    def rows(self, id):
        return [[cell.text or "" for cell in row] for row in self.part(id).iter("tr")]


def build(folder, **options):
    members = {
        f"{n:02d}.png": make.encoded(Image.new("RGB", (12, 9), COLOURS[x]), "PNG") for n, x in enumerate(SUBJECTS)
    }
    source = files.put(
        f"{folder}/in.tar", make.tar(members | {"labels.txt": make.label_list(zip(members, SUBJECTS, strict=True))})
    )
    return beam_pipeline.build(source, f"{folder}/out", **{"recipe": make.SMALL, "shards": 2} | options).folder


def report(folder, code=0, name="validation.report.html"):
    assert commands.report(parse(["report", str(folder)])[0]) == code
    return Page(f"{folder}/meta/{name}")


def colour_of(figure):
    data = base64.b64decode(figure.find("img").get("src").removeprefix("data:image/jpeg;base64,"))
    return np.asarray(Image.open(io.BytesIO(data))).mean(axis=(0, 1))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def page(built):
    return report(built)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"recipe": make.SMALL | {"values": "caffe", "channels": "last", "dtype": "float16"}},
        {"write": "tfrecord", "compression": "gzip"},
    ],
    ids=["paddle", "caffe", "shards"],
)
def test_each_sample_shows_what_its_caption_says(gcs, options):
    figures = list(report(build(gcs, **options)).root.iter("figure"))
    assert len(figures) == 24
    assert [figures[at].findtext(".//small") for at in (0, -1)] == ["#0 · 00.png", "#29 · 29.png"]
    for figure in figures:
        assert np.allclose(colour_of(figure), COLOURS[figure.findtext(".//b")], atol=2)


def test_verdict_counts_classes_and_settings(page):
    assert page.text("verdict").startswith("Sound")
    assert {"30 images", "3 classes", "2 shards", "0 skipped"} <= {"".join(x.itertext()) for x in page.part("counts")}
    assert page.rows("classes") == [["blue", "5", ""], ["green", "10", ""], ["red", "15", ""]]
    assert [bar.get("style") for bar in page.part("classes").iter("div")] == [
        "width:33.3%",
        "width:66.7%",
        "width:100.0%",
    ]
    assert ["shards", "2"] in page.rows("settings") and ["filter", "lanczos"] in page.rows("recipe")


def test_the_page_loads_nothing(page):
    assert not {element.tag for element in page.root.iter()} & {"script", "link", "iframe", "a"}
    assert all(element.get("src", "data:").startswith("data:") for element in page.root.iter())
    assert "url(" not in page.root.findtext(".//style")


def test_channels_are_set_against_the_value_mode(tmp_path):
    assert report(build(tmp_path, recipe=make.SMALL | {"values": "caffe"})).rows("channels")[1:] == [
        ["blue", "-22.272", "0.000", "-53.939", "116.061", "-103.939 to 151.061"],
        ["green", "-38.446", "0.000", "-106.779", "83.221", "-116.779 to 138.221"],
        ["red", "4.653", "0.000", "-103.680", "106.320", "-123.680 to 131.320"],
    ]


def test_many_classes_share_columns(tmp_path):
    members = {"a.jpg": make.jpeg(), "b.jpg": make.jpeg(), "c.jpg": make.jpeg()}
    source = files.put(tmp_path / "in.tar", make.tar(members | {"labels.txt": b"a.jpg 0\nb.jpg 2\nc.jpg 999\n"}))
    page = report(beam_pipeline.build(source, tmp_path / "out", recipe=make.SMALL).folder)
    columns = [(column.get("title"), column.get("style")) for column in page.part("classes").find("div")]
    assert len(columns) == 250 and "997 classes with none" in page.text("classes")
    assert (columns[0], columns[-1]) == (
        ("labels 0 to 3: 2", "height:100.0%"),
        ("labels 996 to 999: 1", "height:50.0%"),
    )


def test_html_in_class_and_file_names_shows_as_text(tmp_path):
    animal = '">&amp;<script>alert(1)</script>'
    good, reencoded, skipped = (f"<img src=x onerror='alert({number})'>.jpg" for number in range(3))
    members = {good: make.jpeg(), reencoded: make.encoded(make.picture(), "PNG"), skipped: b"bad"}
    source = files.put(
        tmp_path / "<u>in.tar", make.tar(members | {"labels.txt": "\t0\n".join([*members, ""]).encode()})
    )
    classes = files.put(tmp_path / "classes.txt", f"n00000001 {animal}\n")
    options = {"recipe": make.SMALL, "on_bad_image": "skip", "classes": classes, "label_file": "labels.txt"}
    folder = beam_pipeline.build(source, tmp_path / "<u>out", **options).folder
    files.flip(f"{folder}/validation-00000-of-00003", 100)
    page = report(folder, code=1)
    assert not {element.tag for element in page.root.iter()} & {"script", "u"}
    assert [(image.get("alt"), sorted(image.keys())) for image in page.root.iter("img")] == [
        (animal, ["alt", "src"])
    ] * 2
    assert animal in page.text("samples") and good in page.text("samples") and page.rows("classes")[0][0] == animal
    assert good in page.text("verdict") and "<u>in.tar" in page.text("recipe")
    assert page.rows("re-encoded") == [[reencoded]]
    assert page.rows("skipped") == [[skipped, "it is not an image, or its header is damaged"]]


@pytest.mark.parametrize(
    ("path", "damage", "pictures"),
    [
        ("binary/validation.bin", lambda url: files.flip(url, 100), 24),
        ("binary/validation.bin", lambda url: files.flip(url, -1), 24),
        ("binary/validation.bin", lambda url: files.put(url, files.get(url)[:-8]), 23),
        ("binary/validation.bin", files.delete, 0),
        ("meta/validation.index.tsv", lambda url: files.flip(url, -2), 24),
        ("validation-00001-of-00002", files.delete, 24),
    ],
    ids=["pixel", "label", "cut", "no-binary", "index", "no-shard"],
)
def test_a_damaged_split_fails_and_still_gets_its_page(built, tmp_path, path, damage, pictures):
    folder = shutil.copytree(built, tmp_path / "copy")
    damage(folder / path)
    page = report(folder, code=1)
    assert page.text("verdict").startswith("Damaged") and path in page.text("verdict")
    assert len(list(page.root.iter("img"))) == pictures == 24 - page.text("samples").count("unreadable")


def test_shards_without_their_index_still_get_a_page(tmp_path):
    folder = build(tmp_path, write="tfrecord")
    files.delete(f"{folder}/meta/validation.index.tsv")
    page = report(folder, code=1)
    assert "index is damaged" in page.text("samples") and "index is damaged" in page.text("classes")


def test_output_names_the_page_and_cannot_replace_data(built, tmp_path):
    done = make.cli("report", built, "--output", tmp_path / "new/page.html")
    assert done.returncode == 0 and str(tmp_path / "new/page.html") in done.stdout
    assert Page(tmp_path / "new/page.html").text("verdict").startswith("Sound")
    done = make.cli("report", built, "--output", f"{built}/binary/validation.bin")
    assert done.returncode == 2 and "must end in .html" in done.stderr and beam_pipeline.verify(built).sound


def test_a_dataset_has_its_splits_side_by_side_and_the_last_audit_as_pictures(tmp_path):
    def plain(colour, width):
        return make.encoded(Image.new("RGB", (width, 9), COLOURS[colour]), "PNG")

    train = {
        f"{name}/{at}.png": plain(name, 9 + at) for name, count in (("blue", 3), ("red", 1)) for at in range(count)
    }
    splits = {"train": train, "validation": {"blue/0.png": plain("blue", 20), "red/<b>.png": train["red/0.png"]}}
    out = audits.build(tmp_path, splits)
    assert "has not been audited" in report(out, name="report.html").text("audit")
    audits.audit(out)
    page = report(out, name="report.html")
    assert [name for name in files.listing(f"{out}/meta") if name.endswith(".html")] == ["report.html"]
    assert page.rows("splits")[:2] == [["", "train", "validation"], ["images", "4", "2"]]
    assert [[cell for cell in row if cell] for row in page.rows("balance")[1:]] == [
        ["blue", "75.0%", "50.0%"],
        ["red", "25.0%", "50.0%"],
    ]
    pair = list(page.part("audit").iter("figure"))
    assert [figure.findtext(".//small") for figure in pair] == ["train · red/0.png", "validation · red/<b>.png"]
    assert all(np.allclose(colour_of(figure), COLOURS["red"], atol=4) for figure in pair)
    assert len(list(page.part("train-samples").iter("img"))) == 4
    audits.build(tmp_path, splits, seed=1, overwrite=True)
    assert "report.html" not in files.listing(f"{out}/meta")  # It described the replaced splits.
    files.flip(f"{out}/meta/train.manifest.json", 100)
    page = report(out, code=1, name="report.html")
    assert "has changed since its last audit" in page.text("audit") and "train.manifest.json" in page.text("verdict")


@pytest.mark.parametrize(
    ("further", "css_class", "start"),
    [
        ({}, "sound", "Sound Every byte"),
        ({"red/x.jpg": 4}, "flawed", "Duplicates 1 extra image in validation."),
        ({"red/x.jpg": 3}, "faulty", "Conflicts 1 picture under two labels."),
        ({"red/x.jpg": 2, "red/y.jpg": 4}, "faulty", "Leaks 1 image of train (50%) also in validation."),
    ],
    ids=["nothing", "duplicate", "conflict and duplicate", "leak and duplicate"],
)
def test_the_banner_gives_the_worst_finding(tmp_path, further, css_class, start):
    seeds = {"train": {"blue/a.jpg": 1, "red/b.jpg": 2}, "validation": {"blue/c.jpg": 3, "red/d.jpg": 4} | further}
    out = audits.build(tmp_path, {x: {name: make.jpeg(seed) for name, seed in seeds[x].items()} for x in seeds})
    assert report(out, name="report.html").part("verdict").get("class") == "verdict unaudited"
    audits.audit(out)
    page = report(out, name="report.html")
    assert page.text("verdict").startswith(start) and page.part("verdict").get("class") == f"verdict {css_class}"
    assert ("also found: duplicates" in page.text("verdict")) == (css_class == "faulty")
    files.flip(f"{out}/meta/train.index.tsv", -2)
    assert report(out, code=1, name="report.html").text("verdict").startswith("Damaged")


def test_long_names_keep_their_ends(tmp_path):
    names = [f"{label}/{'holiday_' * 12}{number}.jpg" for number, label in enumerate(("blue", "red"))]
    source = files.put(tmp_path / "in.tar", make.tar({name: make.jpeg(at) for at, name in enumerate(names)}))
    page = report(beam_pipeline.build(source, tmp_path / "out", recipe=make.SMALL).folder)
    for at, (name, figure) in enumerate(zip(names, page.root.iter("figure"), strict=True)):
        start, end = figure.findtext(".//small").split("…")
        assert f"#{at} · {name}".startswith(start) and end == name[-40:] and name in figure.get("title")
    assert "ellipsis" not in page.root.findtext(".//style")  # The browser would cut the ends off again.
