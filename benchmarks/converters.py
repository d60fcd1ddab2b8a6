"""Other libraries' converters, set up for speed. Run as: converters.py NAME CLASS_FOLDERS FOLDER.

Each stores the files' bytes as they are. None checks its output, and only "webdataset-decoding" checks the files. The
output is then flushed to disk.
"""

import io
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))
IMAGES_PER_FILE = 1000

os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
    LITDATA_DISABLE_VERSION_CHECK="1",
    NO_GCE_CHECK="true",
    TFDS_DISABLE_GCS="1",
)


def classes_and_examples(source: str) -> tuple[list[str], list[tuple[str, int]]]:
    """The class folders' names, and each file's path and label."""
    classes = sorted(os.listdir(source))
    return classes, [
        (f"{source}/{folder}/{name}", label)
        for label, folder in enumerate(classes)
        for name in sorted(os.listdir(f"{source}/{folder}"))
    ]


def _litdata_sample(example: tuple[str, int]) -> dict[str, Any]:
    import litdata

    return {"image": litdata.Image(path=example[0]), "class": example[1]}


def with_litdata(source: str, folder: str) -> None:
    import litdata

    # Its default, "spawn", would have each worker import PyTorch again.
    options = {"num_workers": CORES, "chunk_bytes": "64MB", "start_method": "fork"}
    litdata.optimize(_litdata_sample, classes_and_examples(source)[1], folder, **options)


def _write_tars(examples: list[tuple[str, int]], first: int, folder: str, decodes: bool) -> None:
    import webdataset

    with webdataset.ShardWriter(f"{folder}/{first}-%06d.tar", maxcount=IMAGES_PER_FILE) as writer:
        for number in range(first, len(examples), CORES):
            path, label = examples[number]
            data = Path(path).read_bytes()
            if decodes:
                _decode(data)
            writer.write({"__key__": f"{number:08d}", "jpg": data, "cls": label})


def _decode(data: bytes) -> None:
    from PIL import Image

    Image.open(io.BytesIO(data)).load()


def with_webdataset(source: str, folder: str, *, decodes: bool = False) -> None:
    import webdataset  # noqa: F401  # Once, before the fork.

    examples = classes_and_examples(source)[1]
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.starmap(_write_tars, [(examples, first, folder, decodes) for first in range(CORES)], chunksize=1)


def _write_parquet_file(classes: list[str], examples: list[tuple[str, int]], path: str) -> None:
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=classes)})
    # Given only paths, `to_parquet` would store those, and no image.
    images = [{"bytes": Path(image).read_bytes(), "path": os.path.basename(image)} for image, _ in examples]
    columns = {"image": images, "label": [label for _, label in examples]}
    datasets.Dataset.from_dict(columns, features).to_parquet(path)


def with_datasets(source: str, folder: str) -> None:
    import datasets  # noqa: F401  # Once, before the fork.

    classes, examples = classes_and_examples(source)
    starts = range(0, len(examples), IMAGES_PER_FILE)
    files = [(classes, examples[at : at + IMAGES_PER_FILE], f"{folder}/{at:08d}.parquet") for at in starts]
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.starmap(_write_parquet_file, files, chunksize=1)


def with_tfds(source: str, folder: str) -> None:
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    classes, examples = classes_and_examples(source)

    class Images(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        # Else TFDS looks for the package that a builder lies in.
        pkg_dir_path = tfds.core.Path(__file__).parent
        code_path = tfds.core.Path(__file__)

        def _info(self) -> Any:
            features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=classes)}
            return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features), disable_shuffling=True)

        def _split_generators(self, download_manager: Any) -> dict[str, Any]:
            return {"validation": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
            for number, (path, label) in enumerate(examples):
                yield number, {"image": path, "label": label}

    Images(data_dir=folder).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


PROGRAMS: dict[str, Callable[[str, str], None]] = {
    "litdata": with_litdata,
    "webdataset": with_webdataset,
    "webdataset-decoding": partial(with_webdataset, decodes=True),
    "datasets": with_datasets,
    "tfds": with_tfds,
}


def main(name: str, source: str, folder: str) -> None:
    PROGRAMS[name](source, folder)
    for path in Path(folder).rglob("*"):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


if __name__ == "__main__":
    main(*sys.argv[1:])
