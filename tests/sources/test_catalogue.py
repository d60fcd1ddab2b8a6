"""The catalogue stores each column as narrowly as its values allow, and a plan does not depend on that."""

import pyarrow as pa
import pytest

from beam_pipeline.sources import catalogue
from tests.support import files, make, steps


@pytest.mark.parametrize("with_list", [False, True])
@pytest.mark.parametrize(("limit", "kind"), [(1 << 30, pa.string()), (0, pa.large_string())])
@pytest.mark.parametrize("classes", [3, 128, 129, 300])
def test_labels_are_right_whatever_the_width_of_names_and_folders(
    tmp_path, monkeypatch, classes, limit, kind, with_list
):
    monkeypatch.setattr(catalogue, "_MAX_SHORT_BYTES", limit)
    labels = {f"class{label:03d}/{label}-{at}.jpg": label for label in range(classes) for at in range(2)}
    source = files.put(tmp_path / "in.tar", make.tar([(name, b"image") for name in labels]))
    listed = files.put(tmp_path / "list.txt", make.label_list(labels.items()))
    assert steps.listed(source).names.array.type == kind
    assert steps.labels(source, **{"label_file": listed} if with_list else {}) == labels
