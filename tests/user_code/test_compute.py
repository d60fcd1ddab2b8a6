"""--compute, through the real graph, with models made of NumPy."""

import io
import json
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import beam_pipeline
from beam_pipeline import DataError, UsageError, readers
from beam_pipeline.cli.main import main
from beam_pipeline.conversion import tasks
from beam_pipeline.user_code import devices, step
from tests.support import files, graph, make, photos
from tests.support.servers import REPOSITORY
from tests.user_code.conftest import LARGE, NAMES

WITH_ARRAYS = "npy,tfrecord,webdataset,parquet,tfds,array-record"
MODEL = """
class Model:
    def __init__(self, device, scale=1.0):
        self.scale = scale

    def __call__(self, batch):
        corner = batch[:, :, :2, :4]
        return {
            "mean": batch.mean(axis=(2, 3)) * np.float32(self.scale),
            "half": corner.astype("float16"),
            "codes": (corner[:, 0] * 10).astype("int8"),
            "bright": batch[:, 0, 0, 0] > 0,
        }
"""
NOISY = """
class Model:
    def __init__(self, device):
        pass

    def __call__(self, batch):
        return {"noise": np.random.default_rng().random((len(batch), 2, 1, 1), "float32")}
"""


@pytest.fixture
def model(write_step):
    return write_step(MODEL) + ":Model"


@pytest.fixture
def expected(source, tmp_path, model):
    """What the model gives for the tensors of a build without it."""
    photos.build(source, tmp_path / "plain", write="npy")
    return step.load(step.resolve("", model))("cpu")(np.load(tmp_path / "plain/npy/validation.images.npy"))


def assert_same(found, expected):
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True, err_msg=key)


def stacked(rows, keys):
    return {key: np.stack([row[key] for row in rows]) for key in keys}


def in_npy(folder, keys):
    return {key: np.load(io.BytesIO(files.get(f"{folder}/npy/validation.{key}.npy"))) for key in keys}


@pytest.mark.parametrize("store", ["original", "none"])
def test_real_readers_open_the_arrays_in_every_format(source, tmp_path, model, expected, store):
    out = tmp_path / "out"
    photos.build(source, out, compute=model, write=WITH_ARRAYS, store=store, batch_size=3)
    has_images = store == "original"
    assert beam_pipeline.verify(out).sound and files.manifest(out)["devices"] == [devices.own_device()]

    assert_same(in_npy(out, expected), expected)
    assert in_npy(out, ["labels"])["labels"].tolist() == [int(name[1]) for name in NAMES]
    assert (out / "npy/validation.images.npy").exists() == has_images

    table = pq.read_table(out / "parquet/data")
    assert_same({x: np.array(table[x].to_pylist(), array.dtype) for x, array in expected.items()}, expected)
    assert str(table.schema.field("codes").type).count("fixed_size_list") == 2
    assert (table["image"].combine_chunks().field("path") if has_images else table["name"]).to_pylist() == NAMES

    records = tf.data.TFRecordDataset(sorted(map(str, out.glob("validation-*"))))
    features = {"half": tf.io.FixedLenFeature((3, 2, 4), tf.float32), "image/encoded": tf.io.VarLenFeature(tf.string)}
    (parsed,) = records.batch(100).map(lambda batch: tf.io.parse_example(batch, features))
    assert np.array_equal(parsed["half"], expected["half"]) and len(parsed["image/encoded"].values) == 60 * has_images
    dataset = readers.ShardDataset(out)
    assert_same(stacked([dataset.columns(at) for at in range(60)], expected), expected)

    loaded = tfds.load("imagenet_beam", data_dir=out / "tfds", split="validation", download=False)
    rows = sorted(tfds.as_numpy(loaded), key=lambda row: row["file_name"])
    assert_same(stacked(rows, expected), expected)
    assert ("image" in rows[0]) == has_images
    rows = list(tfds.data_source("imagenet_beam", data_dir=out / "array-record", split="validation", download=False))
    assert_same(stacked(rows, expected), expected)


@pytest.mark.parametrize("write", ["npy", "tfrecord", "parquet", "webdataset"])
def test_the_other_commands_take_a_split_without_images(source, tmp_path, model, write, capsys):
    out = str(tmp_path / "out")
    photos.build(source, out, compute=model, write=write, store="none")
    assert [main([command, out]) for command in ("info", "verify", "report", "audit")] == [0, 0, 0, 0]
    assert "mean (3 float32)" in capsys.readouterr().out
    assert main(["audit", out, "--near"]) == 2 and "--store none" in capsys.readouterr().err


def test_by_default_only_the_arrays_and_the_labels_are_stored(source, place, model, expected):
    photos.build(files.put(f"{place}/in.tar", files.get(source)), f"{place}/out", compute=model, min_size=40)
    stored = {path for path in files.listing(f"{place}/out") if not path.startswith(("meta/", "hashes/"))}
    assert stored == {f"npy/validation.{key}.npy" for key in (*expected, "labels")}
    kept = [NAMES.index(name) for name in LARGE]
    assert_same(in_npy(f"{place}/out", expected), {key: array[kept] for key, array in expected.items()})
    files.flip(f"{place}/out/npy/validation.mean.npy", 200)
    (problem,) = beam_pipeline.verify(f"{place}/out").problems
    assert "validation.mean.npy" in problem


def test_latents_take_the_place_of_the_images_in_edm2s_zip(source, tmp_path, write_step, model):
    path = write_step(
        MODEL + "class Latents(Model):\n  __call__ = lambda self, x: {'z': x[:, :, ::8, ::8] / 2}", "z.py"
    )
    options = {"write": "edm2", "recipe": "adm", "size": 16, "dtype": "uint8", "min_size": 40}
    photos.build(source, tmp_path / "out", compute=path + ":Latents", **options)
    photos.build(source, tmp_path / "plain", **options | {"write": "npy"})
    with zipfile.ZipFile(tmp_path / "out/edm2/validation.zip") as archive:
        labels = json.loads(archive.read("dataset.json"))["labels"]
        assert archive.testzip() is None and archive.namelist() == [*(name for name, _ in labels), "dataset.json"]
        latents = np.stack([np.load(archive.open(name)) for name, _ in labels])
    assert labels == [[f"00000/img-mean-std-{NAMES.index(name):08d}.npy", int(name[1])] for name in LARGE]
    assert np.array_equal(latents, np.load(tmp_path / "plain/npy/validation.images.npy")[:, :, ::8, ::8] / 2)
    assert [main([command, str(tmp_path / "out")]) for command in ("verify", "info", "report")] == [0, 0, 0]
    with pytest.raises(DataError, match="edm2 holds one latent per image"):
        photos.build(source, tmp_path / "several", compute=model, **options)


def test_batches_depend_on_the_plan_alone_and_a_worker_makes_one_model(source, tmp_path, write_step):
    path = write_step(f"""
        import os
        class Model:
            def __init__(self, device):
                with open({str(tmp_path / "made")!r}, "a") as made:
                    print(os.getpid(), file=made)
            def __call__(self, batch):
                return {{"size": np.full(len(batch), len(batch)), "sum": np.full(len(batch), batch.sum())}}
    """)
    for name, runner in (("one", graph.ONE_WORKER), ("threads", graph.THREADS), ("processes", graph.PROCESSES)):
        graph.build(source, tmp_path / name, runner, compute=path + ":Model", batch_size=7)
        assert files.digests(tmp_path / name) == files.digests(tmp_path / "one")
        made = (tmp_path / "made").read_text().split()
        assert len(made) == len(set(made))
        (tmp_path / "made").unlink()
    assert in_npy(tmp_path / "one", ["size"])["size"].tolist() == [7] * 56 + [4] * 4


def test_images_are_decoded_while_the_model_works(source, tmp_path, monkeypatch):
    convert_image, decoded, overlaps = tasks.convert_image, threading.Condition(), []

    def signalling(*given, **named):
        with decoded:
            decoded.notify_all()
        return convert_image(*given, **named)

    def wait_for_a_decode(size):
        with decoded:
            overlaps.append(size == 4 and not any(overlaps) and decoded.wait(2))

    monkeypatch.setattr(tasks, "convert_image", signalling)
    monkeypatch.setattr(np, "wait_for_a_decode", wait_for_a_decode, raising=False)

    class Model:
        def __init__(self, device):
            pass

        def __call__(self, batch):
            np.wait_for_a_decode(len(batch))
            return {"x": batch[:, 0, 0]}

    photos.build(source, tmp_path / "out", compute=Model, batch_size=4)
    assert any(overlaps)


def test_an_interrupted_build_carries_on_and_arguments_count(source, tmp_path, model, expected):
    out, options = tmp_path / "out", {"compute": model, "batch_size": 4}
    graph.interrupt("rebuild", source, out, **options)
    outcome = graph.rebuild(source, out, **options)
    assert outcome.reused >= 32
    assert_same(in_npy(outcome.folder, expected), expected)
    assert graph.rebuild(source, out, **options).status == "unchanged"
    outcome = graph.rebuild(source, out, **options, compute_arg="scale=2")
    assert_same(in_npy(outcome.folder, ["mean"]), {"mean": 2 * expected["mean"]})
    assert graph.rebuild(source, out, **options, compute_arg={"scale": 2.0}).status == "unchanged"


def test_a_rebuild_runs_the_model_only_on_tasks_that_changed(tmp_path, write_step):
    options = {"compute": write_step(NOISY) + ":Model", "batch_size": 4}
    folder = photos.put(tmp_path / "in", make.in_class_folders(64, 4))
    before = in_npy(photos.rebuild(folder, tmp_path / "out", **options).folder, ["noise"])["noise"]
    files.put(folder / "c3/063.jpg", make.jpeg(999))
    after = in_npy(photos.rebuild(folder, tmp_path / "out", **options).folder, ["noise"])["noise"]
    assert (before == after).all(axis=(1, 2, 3)).tolist() == [True] * 48 + [False] * 16
    assert beam_pipeline.verify(tmp_path / "out").sound


@pytest.mark.parametrize("write", ["npy,tfrecord", "npy,tfrecord,edm2"])
def test_two_runs_of_a_task_do_not_mix_their_bytes(source, place, write_step, monkeypatch, write):
    convert, late = tasks.convert, []

    def twice(*given, **named):
        late.append(lambda: convert(*given[:2]))
        with ThreadPoolExecutor(2) as pool:
            one, other = pool.map(lambda _: convert(*given, **named), "12")
        assert one == other
        return one

    def after_late_runs(conversion, placed, job, assemble=beam_pipeline.conversion.assembly.assemble):
        while late:
            late.pop()()
        return assemble(conversion, placed, job)

    monkeypatch.setattr(tasks, "convert", twice)
    monkeypatch.setattr("beam_pipeline.conversion.assembly.assemble", after_late_runs)
    monkeypatch.setattr("beam_pipeline.stages.verify_outputs._repair", None)
    out, options = f"{place}/out", {"compute": write_step(NOISY) + ":Model", "write": write, "batch_size": 4}
    photos.build(files.put(f"{place}/in.tar", files.get(source)), out, **options)
    dataset = readers.ShardDataset(out)
    assert_same(stacked([dataset.columns(at) for at in range(60)], ["noise"]), in_npy(out, ["noise"]))


def test_a_damaged_part_is_computed_again_for_all_outputs(source, tmp_path, write_step, monkeypatch):
    convert, damaged = tasks.convert, []

    def damaging(conversion, task, *given, **named):
        receipt = convert(conversion, task, *given, **named)
        if task.number == 1 and not damaged:
            damaged.extend((tmp_path / "out").rglob("000001-*.npy.noise"))
            files.flip(*damaged, 3)
        return receipt

    monkeypatch.setattr(tasks, "convert", damaging)
    out = tmp_path / "out"
    photos.build(source, out, compute=write_step(NOISY) + ":Model", write="npy,tfrecord")
    dataset = readers.ShardDataset(out)
    assert damaged and beam_pipeline.verify(out).sound
    assert_same(stacked([dataset.columns(at) for at in range(60)], ["noise"]), in_npy(out, ["noise"]))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("x", "returned a ndarray for the 2 images from c0/000.jpg to c2/002.jpg"),
        ("{'e': x[0]}", r"gave `e` the shape \(3,\) for the 2 images"),
        ("{'e': x.squeeze()}", r"gave `e` the shape \(3,\) for c2/002.jpg"),
        ("{'e': x @ x.T}", r"gave e \(1 float32\) for c2/002.jpg, and for other images e \(2 float32\)"),
        ("{'e': x.astype('float64') if len(x) == 28 else x}", r"gave e \(3 float64\) for the 28 images from c2/"),
        ("{'e': x} | ({'f': x} if len(x) == 28 else {})", r"gave e \(3 float32\) and f \(3 float32\) for the 28"),
        ("{'e': np.where(np.arange(len(x))[:, None] == 30, np.nan, x)}", "a NaN or an infinity in `e` for c2/002.jpg"),
        ("{'e': x + np.inf}", "a NaN or an infinity in `e` for c0/000.jpg"),
        ("{'e': ['a'] * len(x)}", "gave `e` the type <U1"),
        ("{'../e': x}", "returns '../e'. A key names files"),
        ("{'labels': x}", "`labels`, which the outputs already use"),
        ("1 / 0", '(?s)steps.py:Model failed on the 2 images from c0/000.jpg .*steps.py", line 5.*ZeroDivisionError'),
    ],
)
def test_a_wrong_result_is_an_error_that_names_the_images(source, tmp_path, write_step, result, message):
    text = "class Model:\n  __init__ = lambda self, device: None\n  def __call__(self, batch):\n"
    path = write_step(f"{text}    x = batch.mean(axis=(2, 3)); return {result}")
    with pytest.raises(DataError, match=message):
        photos.build(source, tmp_path / "out", compute=path + ":Model")
    assert not files.published(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"write": "binary"}, "No format in --write can hold the arrays"),
        ({"write": "binary,npy", "store": "none"}, "binary holds only images"),
        ({"compute": None, "store": "none"}, "it needs --compute"),
        ({"compute": lambda batch: batch}, "must be a class"),
        ({"compute": type("Idle", (), {"version": 1})}, "must be a class with"),
        ({"map": type("Idle", (), {"version": 1})}, "Idle is a class"),
        ({"compute_arg": "scal=2"}, "unexpected keyword argument 'scal'"),
        ({"compute_arg": "scale"}, "name each keyword once"),
        ({"compute_arg": "scale=much"}, "scale must be float, not 'much'"),
        ({"compute_arg": {"scale": object()}}, "must be what JSON can hold"),
    ],
)
def test_wrong_options_are_refused(source, tmp_path, model, options, message):
    with pytest.raises(UsageError, match=message):
        photos.build(source, tmp_path / "out", **{"compute": model} | options)


def test_an_argument_takes_its_parameters_type(source, tmp_path, write_step):
    path = write_step(NOISY.replace("device)", "device, name, layers: int, wide: 'Optional[bool]', half=True, **more)"))
    flags = [f"--compute-arg={item}" for item in ("name=1.10", "layers=3", "wide=false", "half=False", "other=a=b,c")]
    assert main(["build", f"--input={source}", f"--output={tmp_path}/out", f"--compute={path}:Model", *flags]) == 0
    stored = files.manifest(tmp_path / "out")["identity"]["options"]["compute_arg"]
    assert stored == {"name": "1.10", "layers": 3, "wide": False, "half": False, "other": "a=b,c"}


def test_a_machines_processes_take_its_gpus_in_turn(tmp_path):
    script = "from beam_pipeline.user_code import devices as d; d.gpu_count = lambda: 2; print(d.own_device()); input()"
    started = []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen([sys.executable, "-uc", script], cwd=REPOSITORY, env={"TMPDIR": tmp_path}, **pipes)
        )
        return started[-1].stdout.readline().strip()

    found = [start() for _ in range(3)]
    started.pop(1).communicate("\n")
    found.append(start())
    for process in started:
        process.communicate("\n")
    assert found == ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]
