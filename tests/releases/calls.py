"""Small programs written against a release. Each runs beside the inputs, and returns what it saw as plain data.

Add programs freely, but never change one that a release has recorded.
"""

import dataclasses
import hashlib
import io
import json
import logging
import os
import pickle
import threading
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import beam_pipeline
from beam_pipeline import readers
from beam_pipeline.cli.main import main
from tests.releases.builds import MD5, SKIP_ALL, SMALL
from tests.releases.inputs import FIXED
from tests.support import files, make
from tests.support.graph import ONE_WORKER

TAR = f"{FIXED}/images.tar"
_TABLE = {"input": TAR, "label_file": "in/table.csv", "name_column": "file", "label_column": "wanted"}
_FOUR_WAYS = f"{FIXED}/four-ways.tar.gz"

# Between them these give every option, every choice and every kind of value. None reads a folder: since output
# revision 2, a folder keeps its old fingerprint only for a split that is stored, which splits.py covers.
_EVERY_OPTION = {
    "input": Path(FIXED, "images.tar.gz"),
    "input_md5": {"images.tar.gz": MD5},
    "include": "val/*",
    "select": Path("in/select.txt"),
    "exclude": Path("in/exclude.txt"),
    "first": 5,
    "per_class": 2,
    "label_file": Path("in/table.csv"),
    "label_column": 3,
    "name_column": 2,
    "labels_from": "auto",
    "classes": Path("in/classes.txt"),
    "numbering": "one",
    "split": "calibration",
    "write": "binary,tfrecord",
    "recipe": {"name": "timm", "size": 8, "crop-pct": 0.5, "mean": (0.5, 0.5, 0.5), "std": [1, 1, 1]},
    "order": "shuffle",
    "seed": 3,
    "shards": 2,
    "shard_name": "{split}.{index}.of.{count}",
    "compression": "gzip",
    "tfrecord_label_offset": 0,
    "store": "png",
    "md5": True,
    "expect_md5": "AB" * 16,
    "overwrite": True,
    **SKIP_ALL,
    "max_bad_images": 0,
    "max_skipped": 0,
    "max_pixels": 1_000_000,
    "max_aspect": 10,
    "max_member_bytes": 100_000,
    "max_label_bytes": 10_000,
    "max_line_bytes": 200,
    "max_nesting": 2,
    "max_unpacked_bytes": 1_000_000,
    "max_unpack_ratio": 50,
}
OPTION_SETS = {
    "every option": _EVERY_OPTION,
    "None for every option": dict.fromkeys(_EVERY_OPTION) | {"input": TAR},
    "lists": {
        "input": [f"{FIXED}/images.tar.gz"],
        "input_md5": [f"images.tar.gz={MD5}"],
        "include": ["*.png", "*1.JPEG"],
        "write": ["tfrecord", "binary"],
        "label_file": "labels.txt",
        "labels_from": "list",
        "numbering": "zero",
        "recipe": "paddle",
        "order": "labels",
        "compression": "none",
        "store": "original",
        "md5": False,
        "overwrite": False,
        **dict.fromkeys(SKIP_ALL, "fail"),
    },
    "tuples": {
        "input": (Path(FIXED, "nested.tar.gz"), f"{FIXED}/classes.zip"),
        "include": ("n01440764", Path("n01751748")),
        "write": ("tfrecord",),
        "labels_from": "folders",
        "recipe": "torchvision",
        "order": "source",
        "store": "jpeg",
    },
    "text": {
        **_TABLE,
        "input": f"{FIXED}/images.tar.gz",
        "input_md5": f"images.tar.gz={MD5.upper()}",
        "classes": "in/map_clsloc.txt",
        "numbering": "devkit",
        "write": "binary,tfrecord",
        "recipe": "mlperf",
    },
    "labels from names": {"input": _FOUR_WAYS, "labels_from": "names", "recipe": "timm", "write": "binary"},
    "labels from cls": {"input": _FOUR_WAYS, "labels_from": "cls", "recipe": "cifar", "split": "train"},
}

_CONFIG = f"""
input = ["{TAR}"]
output = "out"
first = 2
keep = 1
tfrecord-label-offset = 0
write = "binary"

[recipe]
name = "timm"
size = 8
channels = "last"
"""


def run_main(*arguments):
    """Runs the command line in this process, and undoes what it does to logging. Returns (exit code, output)."""
    with (
        redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(),
        mock.patch.dict(os.environ),
        mock.patch.object(threading, "excepthook", threading.excepthook),
        mock.patch.object(logging.root, "handlers", [logging.NullHandler()]),
    ):
        try:
            code = main(list(arguments))
        except SystemExit as exit:
            code = exit.code
        finally:
            logging.disable(logging.NOTSET)
    return code, output.getvalue()


def as_flags(options):
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "recipe" and isinstance(value, dict):
            table = "".join(f"{key} = {json.dumps(item)}\n" for key, item in value.items())
            flags += ["--config", files.put("recipe.toml", f"[recipe]\n{table}")]
        elif isinstance(value, bool):
            flags.append(flag if value else f"{flag}=false")
        elif isinstance(value, dict):
            flags += [f"{flag}={key}={item}" for key, item in value.items()]
        elif isinstance(value, list | tuple):
            flags += [word for item in value for word in (flag, str(item))]
        elif value is not None:
            flags += [flag, str(value)]
    return flags


def plain(value):
    """As JSON would hold it, without this machine's folder and without wording, which a release may improve."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        worded = ("notes", "problems", "warnings", "error")
        return {key: type(item).__name__ if key in worded else plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.replace(os.getcwd(), ".") if isinstance(value, str) else value


def _json_of(*arguments):
    code, output = run_main(*arguments, "--json")
    return {"exit code": code, "printed": json.loads(output)}


def _digest(array):
    array = np.asarray(array)
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def _raised(function, *arguments, **keywords):
    """Which of the public errors the call raises."""
    try:
        function(*arguments, **keywords)
    except beam_pipeline.Error as error:
        kinds = ("DataError", "UsageError", "StorageError", "RunnerError")
        return [kind for kind in kinds if isinstance(error, getattr(beam_pipeline, kind))]
    return None


def _listing(folder):
    """An output may gain a folder of its own, as an answer may gain a key."""
    return [path for path in files.listing(folder) if "hashes/" not in path]


def _save(outcome, path):
    Path(path).write_bytes(pickle.dumps(outcome))


def through_transform(input, output, **options):
    """Builds in a pipeline of the user's own. Returns the outcome that it emitted."""
    import apache_beam as beam

    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        pipeline | beam_pipeline.BuildDataset(input, output, **options) | beam.Map(_save, "outcome.pickle")
    return pickle.loads(files.get("outcome.pickle"))


def _dry_run(way, options):
    """An outcome has the fingerprint, so it shows that each option means what it meant."""
    options = options | {"output": Path("out"), "dry_run": True}
    if way in ("build command", "rebuild command"):
        return _json_of(way.split()[0], *as_flags(options), *ONE_WORKER)
    return getattr(beam_pipeline, way)(**options, beam_args=ONE_WORKER)


def _build_and_verify():
    options = {"recipe": SMALL, "shards": 2, "md5": True, "beam_args": list(ONE_WORKER), "shared_paths": True}
    options |= make.AS_REFERENCES
    built = beam_pipeline.build(TAR, "out", **options)
    verdict = beam_pipeline.verify(Path("out"), "validation", md5=True, expect_md5=built.binary_md5, check_means=True)
    other_md5 = beam_pipeline.verify(folder="out", split=None, expect_md5="0" * 32)
    refusal = _raised(beam_pipeline.build, TAR, "out", first=2, **options)
    replaced = beam_pipeline.build(input=TAR, output="out", first=2, overwrite=True, **options)
    return [built, verdict, verdict.sound, len(verdict.warnings), other_md5.sound, refusal, replaced]


def _rebuild_and_prune():
    rebuild = partial(beam_pipeline.rebuild, TAR, "out", recipe=SMALL, beam_args=ONE_WORKER, shared_paths=False)
    outcomes = [rebuild(first=1, keep=None), rebuild(first=2, keep=1)]
    return [outcomes, files.get("out/LATEST.validation").decode().splitlines()[0], _listing("out")]


def _transform():
    return [through_transform(TAR, "out", recipe=SMALL, shards=2, **make.AS_REFERENCES), files.without_hashes("out")]


def _errors():
    return [
        _raised(beam_pipeline.build, TAR, "out", shard=2),
        _raised(beam_pipeline.rebuild, TAR, "out", keep=0),
        _raised(beam_pipeline.BuildDataset, TAR, "out", order="backwards"),
        _raised(beam_pipeline.build, "in/absent.tar", "out", beam_args=ONE_WORKER),
        _raised(beam_pipeline.verify, "in"),
        _raised(readers.open_binary, "in"),
        _raised(readers.open_bare_binary, "in/table.csv"),
        _raised(readers.ShardDataset, "in"),
        _raised(readers.ListDataset, "in/classes", "in/absent.txt"),
    ]


def _seen_in_binary(binary):
    batches = [[_digest(images), labels.tolist()] for images, labels in binary.batches(2, first=3)]
    copy = pickle.loads(pickle.dumps(binary))
    return [len(binary), _digest(binary.images), _digest(binary.labels), binary.class_names, batches, len(copy)]


def _seen_in_dataset(dataset):
    examples = [[dataset.name(at), _digest(dataset[at][0]), dataset[at][1]] for at in range(len(dataset))]
    return [examples, _digest(dataset.labels), dataset[-1][1]]


def _readers():
    beam_pipeline.build("in/classes.zip", "out", classes="in/classes.txt", recipe=SMALL, shards=2, beam_args=ONE_WORKER)
    keywords = {"transform": lambda image: image.convert("L"), "on_bad_image": "replace", "max_tries": 3}
    files.delete("in/classes/n01751748/1.jpg")
    return [
        _seen_in_binary(readers.open_binary(Path("out"), split="validation")),
        _seen_in_binary(readers.open_bare_binary("out/binary/validation.bin", shape=[3, 8, 8], dtype=np.float32)),
        _seen_in_dataset(readers.ShardDataset("out")),
        _seen_in_dataset(readers.ShardDataset(Path("out"), "validation", **keywords)),
        readers.ShardDataset("out").class_names,
        _seen_in_dataset(readers.ListDataset("in/classes", Path("in/folder-list.txt"), **keywords)),
        _raised(readers.ListDataset(root="in/classes", label_file="in/folder-list.txt").__getitem__, 1),
    ]


def _commands_on_a_split():
    options = as_flags(
        {"input": TAR, "output": "out", "recipe": "cifar", "shards": 2, "md5": True, **make.AS_REFERENCES}
    )
    built = _json_of("build", *options, *ONE_WORKER)
    md5 = built["printed"]["binary_md5"]
    seen = [
        built,
        _json_of("verify", "out"),
        _json_of("verify", "out", "--split", "validation", "--md5", "--expect-md5", md5, "--check-means"),
        run_main("report", "out")[0],
        run_main("report", "out", "--split", "validation", "--output", "page.html")[0],
        os.path.isfile("page.html"),
        run_main("export", "tfds", "out")[0],
        run_main("export", "dali", "out", "--split", "validation")[0],
        _listing("out"),
    ]
    files.flip("out/binary/validation.bin", 100)
    return [*seen, _json_of("verify", "out"), run_main("report", "out")[0]]


def _config_file():
    config = ["--config", files.put("options.toml", _CONFIG), *ONE_WORKER]
    return [
        _json_of("rebuild", *config, "--keep", "2"),
        _json_of("rebuild", *config, "--first", "3", "--recipe", "torchvision"),
    ]


def _spellings():
    ours = [f"--input={TAR}", "--output=out", "--per_class=1", "--dry_run=true", "--md5=yes", "--overwrite=0"]
    running = ["--no-wait", "--shared-paths", "--verbose"]
    beams = ["--runner", "DirectRunner", "--direct-num-workers=1", "--direct_running_mode", "in_memory"]
    return [_json_of(command, *ours, *running, *beams) for command in ("build", "rebuild")]


def _failures():
    return [
        _json_of("build", "--output", "out"),
        _json_of("build", "--input", TAR, "--output", "out", "--no-wait"),
        _json_of("build", "--input", "in/absent.tar", "--output", "out", *ONE_WORKER),
        _json_of("verify", "in"),
    ]


def _version_and_help():
    code, output = run_main("--version")
    return [code, output.split()[0], run_main("--help")[0], run_main("-h")[0]]


def _demo():
    code, _ = run_main("demo", "--output", "out")
    return [code, _listing("out")]


_PROGRAMS = [
    _build_and_verify,
    _rebuild_and_prune,
    _transform,
    _errors,
    _readers,
    _commands_on_a_split,
    _config_file,
    _spellings,
    _failures,
    _version_and_help,
    _demo,
]
CALLS = {program.__name__.strip("_").replace("_", " "): program for program in _PROGRAMS} | {
    f"{way}, {name}": partial(_dry_run, way, options)
    for way in ("build", "rebuild", "build command", "rebuild command")
    for name, options in OPTION_SETS.items()
}
# These take the upgrade step that keeps the bytes of turned and translucent pictures. It adds to their fingerprints.
WITH_UPGRADE_STEP = ("build and verify", "transform", "commands on a split")


def result(case):
    return plain(CALLS[case]())
