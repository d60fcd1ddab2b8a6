"""Whether several writers may write into one file at once, which depends on the file system."""

import os

import psutil

# A machine's own disks, and the cluster file systems that keep their clients' caches coherent. NFS does not, so two
# writers of one page can lose each other's bytes, and a bucket that is mounted through FUSE replaces the whole object.
_COHERENT = frozenset({"btrfs", "ext4", "overlay", "tmpfs", "xfs", "zfs", "ceph", "gpfs", "lustre"})


def is_coherent(path: str) -> bool:
    """Whether `path` is on a file system that is known to allow writers on several machines."""
    return file_system_of(path) in _COHERENT


def is_fuse(path: str) -> bool:
    """Whether `path` is on a FUSE mount. That may be a bucket, which uploads all of a file whenever it is closed."""
    return "fuse" in file_system_of(path)  # Such as fuse.gcsfuse, fuseblk and macfuse.


def file_system_of(path: str) -> str:
    """The type of the innermost mount that contains `path`, which need not exist."""
    types = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = os.path.realpath(path)
    while path not in types and path != "/":
        path = os.path.dirname(path)
    return types.get(path, "")
