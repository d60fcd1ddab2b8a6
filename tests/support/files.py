"""Files on a disk, on GCS and on S3, through the stores' own clients rather than ours."""

import hashlib
import io
import json
import os
from functools import cache
from pathlib import Path

import numpy as np


@cache
def _gcs():
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    return storage.Client(project="test", credentials=AnonymousCredentials())


@cache
def s3_client():
    import boto3

    return boto3.client("s3")


def _parts(url):
    scheme, _, rest = str(url).rpartition("://")
    return scheme, *rest.partition("/")[::2]


def blob(url):
    _, bucket, name = _parts(url)
    return _gcs().bucket(bucket).blob(name)


def put(url, data):
    """Returns `url`."""
    scheme, bucket, name = _parts(url)
    data = data.encode() if isinstance(data, str) else data
    if scheme == "gs":
        blob(url).upload_from_file(io.BytesIO(data), size=len(data))
    elif scheme == "s3":
        s3_client().put_object(Bucket=bucket, Key=name, Body=data)
    else:
        Path(url).parent.mkdir(parents=True, exist_ok=True)
        Path(url).write_bytes(data)
    return url


def get(url):
    scheme, bucket, name = _parts(url)
    if scheme == "gs":
        return blob(url).download_as_bytes(raw_download=True)
    if scheme == "s3":
        return s3_client().get_object(Bucket=bucket, Key=name)["Body"].read()
    return Path(url).read_bytes()


def delete(url):
    scheme, bucket, name = _parts(url)
    if scheme == "s3":
        s3_client().delete_object(Bucket=bucket, Key=name)
    else:
        blob(url).delete() if scheme else Path(url).unlink()


def listing(folder):
    """Every file's path below the folder, sorted."""
    scheme, bucket, name = _parts(folder)
    prefix = name + "/" if name else ""
    if scheme == "gs":
        return sorted(item.name[len(prefix) :] for item in _gcs().list_blobs(bucket, prefix=prefix))
    if scheme == "s3":
        found = s3_client().list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        return sorted(item["Key"][len(prefix) :] for item in found)
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def flip(url, at):
    data = bytearray(get(url))
    data[at] ^= 0x10
    put(url, bytes(data))


def digests(folder):
    """Of every file but manifests, which name the inputs. Leftover work shows too."""
    paths = (path for path in listing(folder) if not path.endswith(".manifest.json"))
    return {path: hashlib.sha256(get(f"{folder}/{path}")).hexdigest() for path in paths}


def without_hashes(folder):
    """Like `digests`, without the files of hashes and the dataset card, which earlier releases did not always write."""
    return {x: digest for x, digest in digests(folder).items() if not x.startswith(("hashes/", "parquet/README.md"))}


def published(folder):
    """Like `digests`, without the work that a failed build keeps."""
    return {path: digest for path, digest in digests(folder).items() if not path.startswith("_work/")}


def manifest(folder, split="validation"):
    return json.loads(get(f"{folder}/meta/{split}.manifest.json"))


def table(folder, split="validation", kind="index"):
    header, *rows = (line.split("\t") for line in get(f"{folder}/meta/{split}.{kind}.tsv").decode().splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def examples(folder, split="validation"):
    """(name, label) in order, from the index."""
    return [(row["name"], int(row["label"])) for row in table(folder, split)]


def binary(folder, split="validation", dtype="<f4"):
    """Flat images and labels, read as docs/formats.md says."""
    data = get(f"{folder}/binary/{split}.bin")
    count = int.from_bytes(data[:8], "little")
    return np.frombuffer(data[8 : -8 * count], dtype).reshape(count, -1), np.frombuffer(data[-8 * count :], "<i8")


def copy_for(split, source):
    """A copy of an archive, as the source of another split. Train, validation and test may not share members."""
    folder, _, name = str(source).rpartition("/")
    copy = f"{folder}/for-{split}/{name}"
    return copy if os.path.exists(copy) else put(copy, get(source))
