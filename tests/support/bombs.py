"""Small files that unpack to far more."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline.tfrecords import framing


def repeated(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.array([value]))


def one_list(items):
    return pa.ListArray.from_arrays([0, len(items)], items)


def parquet(options=(), **columns):
    """A file that stores each value once. Unless `options` say so, it does not tell readers of that."""
    buffer = io.BytesIO()
    usual = {"compression": "zstd", "store_schema": False, "write_statistics": False}
    pq.write_table(pa.table(columns), buffer, dictionary_pagesize_limit=1 << 30, **usual | dict(options))
    return buffer.getvalue()


def record(payload):
    buffer = io.BytesIO()
    framing.write(payload, buffer.write)
    return buffer.getvalue()
