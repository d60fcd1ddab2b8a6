"""The map-style datasets. tests/integration/test_torch.py gives them to a real DataLoader."""

import io
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline import DataError, StorageError, UsageError, readers, storage
from beam_pipeline.dataset import columns
from tests.support import files, make

# Large enough that records straddle the 64 kB blocks of a GZIP member.
IMAGES = make.images(70, (120, 100)) | {
    "grey.JPEG": make.encoded(make.picture().convert("L")),
    "plain.png": make.encoded(make.picture(), "PNG"),
}
LISTED = make.labels_for(IMAGES)


def pixels(data):
    return Image.open(io.BytesIO(data)).convert("RGB").tobytes()


EXPECTED = [(pixels(IMAGES[name]), label) for name, label in LISTED]


def read(dataset):
    examples = list(dataset)
    assert {image.mode for image, _ in examples} == {"RGB"}
    return [(image.tobytes(), label) for image, label in examples]


def build(folder, **options):
    source = files.put(f"{folder}/in.tar", make.tar(IMAGES | {"labels.txt": make.label_list(LISTED)}))
    beam_pipeline.build(source, f"{folder}/out", **{"write": "tfrecord", "shards": 3} | options)
    return f"{folder}/out"


def lay_out(root):
    for name, data in IMAGES.items():
        files.put(f"{root}/{name}", data)
    return root, files.put(f"{root}/list.txt", make.label_list(LISTED))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("shards"))


@pytest.fixture
def damaged(built, tmp_path):
    """Example 30 fails its checksum."""
    folder = shutil.copytree(built, tmp_path / "copy")
    row = files.table(folder)[30]
    files.flip(folder / row["shard"], int(row["offset"]) + 500)
    return folder


@pytest.mark.parametrize(
    "options",
    [{}, {"tfrecord_label_offset": 0, "shards": 1}, {"tfrecord_label_offset": 5, "compression": "gzip"}],
    ids=["classic", "one-file", "gzip"],
)
def test_shards_give_every_image_with_its_label_from_0(place, options):
    assert read(readers.ShardDataset(build(place, **options))) == EXPECTED


@pytest.mark.slow
def test_a_gzip_shard_of_several_members_on_s3(s3):
    built = build(s3, compression="gzip", shards=1)
    assert len(files.manifest(built)["files"][0]["blocks"]) > 1
    assert read(readers.ShardDataset(built)) == EXPECTED


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_skipped_images_and_emptied_shards_leave_no_gap(tmp_path, compression):
    members = make.images(6) | {"img_0002.JPEG": b"bad", "img_0003.JPEG": b"bad", "img_0004.JPEG": b"bad"}
    listed = make.labels_for(members)
    source = files.put(tmp_path / "in.tar", make.tar(members | {"labels.txt": make.label_list(listed)}))
    options = {"write": "tfrecord", "shards": 3, "on_bad_image": "skip", "compression": compression}
    beam_pipeline.build(source, tmp_path / "out", **options)
    kept = [(pixels(members[name]), label) for name, label in listed if members[name] != b"bad"]
    assert read(readers.ShardDataset(tmp_path / "out")) == kept


@pytest.mark.slow
def test_an_image_that_the_build_let_through_is_read(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({"a.jpg": make.jpeg(0, (900, 3)), "labels.txt": b"a.jpg 0\n"}))
    beam_pipeline.build(source, tmp_path / "out", write="tfrecord", max_aspect=300)
    assert readers.ShardDataset(tmp_path / "out")[0][0].size == (900, 3)


def test_indexing_names_labels_and_the_transform(built):
    dataset = readers.ShardDataset(built, transform=np.asarray)
    assert [(dataset.name(at), label) for at, label in enumerate(dataset.labels)] == LISTED
    assert not dataset.labels.flags.writeable
    assert (dataset[np.int64(3)][0].shape, dataset[-1][0].shape) == ((100, 120, 3), (40, 48, 3))
    assert type(dataset[0][1]) is int and dataset.name(-1) == "plain.png"
    for outside in (len(LISTED), -len(LISTED) - 1):
        with pytest.raises(IndexError):
            dataset[outside]


def test_the_transform_can_be_read_and_assigned(built, tmp_path):
    for dataset in (readers.ShardDataset(built), readers.ListDataset(*lay_out(tmp_path))):
        before, dataset.transform = repr(dataset), np.asarray
        assert isinstance(dataset[0][0], np.ndarray) and repr(dataset) == before
        dataset.transform = None
        assert isinstance(dataset[0][0], Image.Image)
    assert readers.ShardDataset(built, transform=np.asarray).transform is np.asarray


def test_the_repr_is_the_same_in_another_process(built, tmp_path):
    root, listed = lay_out(tmp_path)
    sources = [readers.ShardDataset(built), readers.ListDataset(root, listed)]
    code = "import sys; from beam_pipeline.readers import *; "
    code += "print([ShardDataset(sys.argv[1]), ListDataset(*sys.argv[2:])])"
    assert subprocess.check_output([sys.executable, "-c", code, built, root, listed], text=True) == f"{sources}\n"


def test_the_repr_of_shards_follows_their_content(built, tmp_path):
    shown = repr(readers.ShardDataset(built))
    assert shown == repr(readers.ShardDataset(shutil.copytree(built, tmp_path / "moved")))
    assert shown != repr(readers.ShardDataset(build(tmp_path, store="png", recipe=make.SMALL)))


def test_the_repr_of_a_list_follows_its_root_and_its_lines(tmp_path):
    def shown(root, text):
        return repr(readers.ListDataset(tmp_path / root, files.put(tmp_path / "list.txt", text)))

    lists = ["a 0\nbc 1\n", "a 1\nbc 0\n", "bc 1\na 0\n", "ab 0\nc 1\n", "a 0\nbd 1\n"]
    found = [shown(root, text) for root in "xy" for text in lists]
    assert len(set(found)) == 10 and not any(" at 0x" in text for text in found)


def test_a_list_gives_every_image_with_its_label(place):
    assert read(readers.ListDataset(*lay_out(place))) == EXPECTED


@pytest.mark.parametrize("text", ["\ufeffsub/a b.jpg 3\r\n\r\n./c.jpg 0\r\n", "file,label\nsub/a b.jpg,3\nc.jpg,0\n"])
def test_lists_as_people_save_them(tmp_path, text):
    files.put(tmp_path / "sub/a b.jpg", make.encoded(make.picture().convert("CMYK")))
    files.put(tmp_path / "c.jpg", make.encoded(make.picture().convert("P"), "PNG"))
    dataset = readers.ListDataset(tmp_path, files.put(tmp_path / "list.txt", text))
    assert read(dataset) == [(pixels(files.get(tmp_path / name)), n) for name, n in (("sub/a b.jpg", 3), ("c.jpg", 0))]


@pytest.mark.parametrize("line", ["b.jpg", "b.jpg cat", "b.jpg -1", "b.jpg 1 2", "../b.jpg 1"])
def test_a_wrong_line_is_named(tmp_path, line):
    with pytest.raises(DataError, match=r"list\.txt, line 2: .*b\.jpg"):
        readers.ListDataset(tmp_path, files.put(tmp_path / "list.txt", f"a.jpg 0\n{line}\nc.jpg 2\n"))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_that_has_been_read_works_in_another_process(gcs, method):
    dataset = readers.ShardDataset(build(gcs))
    assert read(dataset) == EXPECTED
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert pool.submit(read, dataset).result(120) == EXPECTED


def read_as_batch(dataset, indices):
    return read(dataset.__getitems__(indices))


@pytest.fixture(params=["ShardDataset", "ListDataset"])
def in_bucket(request, gcs):
    return readers.ShardDataset(build(gcs)) if request.param == "ShardDataset" else readers.ListDataset(*lay_out(gcs))


def test_a_batch_from_a_bucket_is_fetched_at_once_and_each_example_once(in_bucket, gcs, monkeypatch):
    store, all_waiting, requests = storage.store(gcs), threading.Barrier(3), []
    method = "read" if isinstance(in_bucket, readers.ShardDataset) else "read_all"
    fetch = getattr(store, method)

    def fetch_together(*request):
        requests.append(request)
        all_waiting.wait(60)
        return fetch(*request)

    monkeypatch.setattr(store, method, fetch_together)
    indices = [70, np.int64(3), 70, 41]
    assert read_as_batch(in_bucket, indices) == [EXPECTED[index] for index in indices]
    assert len(requests) == 3


def test_a_batch_is_its_examples_in_a_forked_process_too(built, gcs):
    for dataset in (readers.ShardDataset(built), readers.ShardDataset(build(gcs))):
        assert read_as_batch(dataset, [-1, 0]) == [EXPECTED[-1], EXPECTED[0]]
        with pytest.raises(IndexError, match="no example 72"):
            dataset.__getitems__([0, 72])
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            assert pool.submit(read_as_batch, dataset, range(len(LISTED))).result(120) == EXPECTED


def test_a_batch_goes_through_a_subclass_that_takes_other_indices(gcs):
    other = readers.ListDataset(*lay_out(gcs))

    class Pairs(readers.ShardDataset):
        def __getitem__(self, index):
            at = index[0] if isinstance(index, tuple) else index // 2
            return super().__getitem__(at)[1], other[at][1]

    assert Pairs(build(gcs)).__getitems__([0, 1, 143, (5, "large")]) == [(LISTED[x][1],) * 2 for x in (0, 0, 71, 5)]


def test_a_bad_example_in_a_batch_from_a_bucket_raises_or_is_replaced(gcs):
    files.put(f"{gcs}/good.jpg", make.jpeg())
    listed = files.put(f"{gcs}/list.txt", "lost.jpg 0\ngood.jpg 1\n")
    with pytest.raises(DataError, match=r"lost\.jpg is listed, but does not exist"):
        readers.ListDataset(gcs, listed).__getitems__([1, 0])
    replacing = readers.ListDataset(gcs, listed, on_bad_image="replace")
    assert read_as_batch(replacing, [1, 0]) == [(pixels(make.jpeg()), 1)] * 2


def test_an_index_that_is_read_in_several_batches_gives_the_same_examples(built, monkeypatch):
    monkeypatch.setattr(columns, "_BATCH_BYTES", 1)
    dataset = readers.ShardDataset(built)
    assert read(dataset) == EXPECTED
    assert [dataset.name(at) for at in range(len(dataset))] == [name for name, _ in LISTED]


def test_memory_holds_no_object_an_example(tmp_path):
    count = 20_000
    listed = files.put(tmp_path / "list.txt", "".join(f"n01440764/n01440764_{n:05d}.JPEG 999\n" for n in range(count)))
    readers.ListDataset(tmp_path, files.put(tmp_path / "imports.txt", "a.jpg 0\n"))
    tracemalloc.start()
    dataset = readers.ListDataset(tmp_path, listed)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(dataset) == count and held < 60 * count  # A name has 30 bytes; as a string it would take 79.


def test_a_damaged_record_raises_and_is_named(damaged):
    dataset = readers.ShardDataset(damaged)
    with pytest.raises(DataError, match=r"00001-of-00003, example 30 \(img_0030\.JPEG\): its checksum does not match"):
        dataset[30]
    assert dataset[31][0].tobytes() == EXPECTED[31][0]


def test_a_damaged_record_is_logged_and_replaced_on_request(damaged, caplog):
    dataset = readers.ShardDataset(damaged, on_bad_image="replace")
    found = read(dataset)
    assert found[:30] + found[31:] == EXPECTED[:30] + EXPECTED[31:]
    assert found[30] in EXPECTED[:30] + EXPECTED[31:]
    assert ["img_0030.JPEG" in message for message in caplog.messages] == [True]
    assert read(pickle.loads(pickle.dumps(dataset))) == found


def test_a_sound_record_of_another_image_is_refused(tmp_path):
    members = {"a.jpg": make.jpeg(), "b.jpg": make.jpeg(), "labels.txt": b"a.jpg 0\nb.jpg 1\n"}
    beam_pipeline.build(files.put(tmp_path / "in.tar", make.tar(members)), tmp_path / "out", write="tfrecord")
    shutil.copy(tmp_path / "out/validation-00001-of-00002", tmp_path / "out/validation-00000-of-00002")
    with pytest.raises(DataError, match="not the one that the index puts there"):
        readers.ShardDataset(tmp_path / "out")[0]


@pytest.mark.slow
def test_bytes_garbled_on_the_way_are_fetched_again(gcs, monkeypatch):
    dataset, store = readers.ShardDataset(build(gcs)), storage.store(gcs)
    answers = iter([lambda url, offset, size: bytes(size), store.read])
    monkeypatch.setattr(store, "read", lambda *request: next(answers)(*request))
    assert dataset[0][0].tobytes() == EXPECTED[0][0]


@pytest.mark.parametrize(("data", "cause"), [(make.jpeg()[:900], "ends early"), (None, "does not exist")])
def test_a_bad_or_missing_file_raises_or_is_replaced(tmp_path, data, cause):
    files.put(tmp_path / "good.jpg", make.jpeg())
    if data:
        files.put(tmp_path / "bad.jpg", data)
    listed = files.put(tmp_path / "list.txt", "bad.jpg 0\ngood.jpg 1\n")
    with pytest.raises(DataError, match=rf"bad\.jpg.*{cause}"):
        readers.ListDataset(tmp_path, listed)[0]
    assert read(readers.ListDataset(tmp_path, listed, on_bad_image="replace")) == [(pixels(make.jpeg()), 1)] * 2


def test_tries_are_bounded(tmp_path, caplog):
    listed = files.put(tmp_path / "list.txt", make.label_list(LISTED))
    with pytest.raises(DataError, match=r"\(4 in all\)\. The first: .*img_0005\.JPEG"):
        readers.ListDataset(tmp_path, listed, on_bad_image="replace", max_tries=4)[5]
    assert len(set(caplog.messages)) == 4


def test_failures_of_storage_and_of_the_transform_are_never_replaced(damaged, caplog):
    def refuse(image):
        raise DataError("from the transform")

    with pytest.raises(DataError, match=r"^from the transform"):
        readers.ShardDataset(damaged, transform=refuse, on_bad_image="replace")[0]
    files.delete(damaged / "validation-00000-of-00003")
    with pytest.raises(StorageError, match="validation-00000-of-00003"):
        readers.ShardDataset(damaged, on_bad_image="replace")[0]
    assert not caplog.messages


def test_wrong_usage_is_explained(built, tmp_path):
    with pytest.raises(UsageError, match="on_bad_image must be"):
        readers.ShardDataset(built, on_bad_image="skip")
    with pytest.raises(UsageError, match="max_tries must be"):
        readers.ShardDataset(built, max_tries=0)
    with pytest.raises(UsageError, match="has no shards"):
        readers.ShardDataset(build(tmp_path, write="binary", recipe=make.SMALL))
    with pytest.raises(DataError, match=r"absent\.txt does not exist"):
        readers.ListDataset(tmp_path, tmp_path / "absent.txt")
