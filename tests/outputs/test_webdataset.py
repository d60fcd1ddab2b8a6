"""The tars of `--write webdataset`, whose headers we fill in ourselves."""

import io
import tarfile

from tests.support import files, make, steps


def test_a_shard_has_the_members_that_tarfile_writes(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(12, 3, size=(200, 150))))
    steps.build(source, tmp_path / "out", write="webdataset", shards=1)
    (shard,) = (tmp_path / "out").glob("webdataset/*.tar")
    with tarfile.open(shard) as ours, tarfile.open(None, "w", again := io.BytesIO(), format=tarfile.USTAR_FORMAT) as to:
        for member in ours:
            header = tarfile.TarInfo(member.name)
            header.size = member.size
            to.addfile(header, ours.extractfile(member))
        assert shard.read_bytes() == again.getvalue() + bytes(2 * tarfile.BLOCKSIZE)
