"""The commands as functions. Each imports what it needs when it is called, so that the package itself loads at once."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from beam_pipeline.base.location import Location
from beam_pipeline.base.resources import require_file_locks
from beam_pipeline.config.keywords import BuildOptions
from beam_pipeline.outcome import Outcome, Verdict


def build(
    input: Location | Sequence[Location] | None = None,
    output: Location | None = None,
    *,
    config: Location | Mapping[str, Any] | None = None,
    dataset: str | None = None,
    beam_args: Sequence[str] = (),
    shared_paths: bool = False,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """Converts labelled images into one split or a whole dataset, checks every byte, and waits until it is published.

    It is safe to call again. A call that was cut off carries on where it stopped, and a split that is up to date is
    checked and left alone.

    Args:
        input: One or more archives, folders or globs, as paths or as gs://, s3:// or https:// URLs. With
            `dataset`, the folder that holds the downloads.
        output: The folder that the splits go to: a path, or a gs:// or s3:// prefix.
        config: A TOML file of options, or the same as a mapping. With `splits` tables, all splits are built in one job.
            The other arguments win over it.
        dataset: In place of `config`: the name of one that ships in the package, such as "imagenet2012".
        beam_args: Options for Apache Beam, such as `["--runner=DataflowRunner", ...]`. Without a runner, the build
            runs on this machine's cores.
        shared_paths: Whether a cluster's workers see this machine's paths.
        **options: The flags of `imagenet-beam build` with `_` for `-`, as `BuildOptions` lists them.

    Returns:
        What was built. Its `status` is "built", "unchanged" or "dry-run", or "submitted" where `beam_args` only
        write a template. For a whole dataset, `splits` has the outcome of each split.

    Raises:
        UsageError: An option is unknown or has a wrong value.
        DataError: The images or labels are at fault, or `output` holds this split built differently.
        StorageError: Storage failed. Calling again may help.
        RunnerError: The runner or a worker failed. Calling again may help.

    Example:
        >>> outcome = build("val.tar", "out", label_file="val.txt", recipe="torchvision")
        >>> outcome.status, outcome.count
        ('built', 50000)
        >>> [split.count for split in build("downloads", "imagenet", dataset="imagenet2012").splits]
        [1281167, 50000]
    """
    require_file_locks()
    from beam_pipeline.request import settings_from_keywords
    from beam_pipeline.runners.launch import launch

    given = {"input": input, "output": output, **options}
    settings = settings_from_keywords(given, config, dataset, other_keywords=("beam_args", "shared_paths"))
    return launch(settings, beam_args, shared_paths=shared_paths)


def rebuild(
    input: Location | Sequence[Location] | None = None,
    output: Location | None = None,
    *,
    config: Location | Mapping[str, Any] | None = None,
    dataset: str | None = None,
    keep: int | None = None,
    beam_args: Sequence[str] = (),
    shared_paths: bool = False,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """Builds a new version if the inputs or options have changed, and then moves the pointer to it.

    Readers follow the pointer, so they see a whole version at every moment. Calls may overlap or be cut off. Files
    that would be the same as in the current version are taken over from it.

    Args:
        input: As for `build`.
        output: The root that holds the versions and the pointer.
        config: As for `build`. With `splits` tables, one pointer, `LATEST`, covers all splits.
        dataset: As for `build`.
        keep: How many of the newest versions stay. None keeps all.
        beam_args: As for `build`.
        shared_paths: As for `build`.
        **options: As for `build`.

    Returns:
        As for `build`, with the version's folder in `folder`, what it changed in `changes`, and the deleted versions
        in `pruned`. The `status` is "superseded" if a rebuild that began later holds the pointer, and "rolled-back" if
        the version was rolled back and so is not published again.

    Raises:
        Error: As for `build`, and a DataError if more has changed than `max_change` allows. The pointer then stays
            where it was.

    Example:
        >>> rebuild("gs://bucket/val.tar", "gs://bucket/imagenet", keep=3).status
        'unchanged'
    """
    require_file_locks()
    from beam_pipeline.request import settings_from_keywords
    from beam_pipeline.runners.launch import launch

    given = {"input": input, "output": output, **options}
    settings = settings_from_keywords(
        given, config, dataset, other_keywords=("keep", "beam_args", "shared_paths"), versioned=True, keep=keep
    )
    return launch(settings, beam_args, shared_paths=shared_paths)


def verify(
    folder: Location,
    split: str | None = None,
    *,
    md5: bool = False,
    expect_md5: str | None = None,
    check_means: bool = False,
) -> Verdict:
    """Reads every byte of a split back, and compares it with the manifest and the index. It changes nothing.

    Given TFRecord files that have no manifest, it checks what they show by themselves, and the verdict's `unchecked`
    says what they do not.

    Args:
        folder: What `build` or `rebuild` had as `output`; or a TFRecord file, or a folder or glob of them.
        split: The split's name. By default the folder's only split, or else "validation".
        md5: Whether to take the binary's MD5 too.
        expect_md5: The MD5 that the binary must have.
        check_means: Whether to warn of channel means that are far from ImageNet's.

    Returns:
        The verdict. Damage to a file raises nothing: it is a line in `problems`, and `sound` is then false.

    Raises:
        DataError: The manifest is missing or damaged, or needs a later release.
        UsageError: The split's name is needed, or an MD5 is asked of a split without a binary.
        StorageError: Storage failed.

    Example:
        >>> verify("out").sound
        True
    """
    require_file_locks()
    from beam_pipeline.dataset.splits import open_split
    from beam_pipeline.integrity import foreign
    from beam_pipeline.integrity.verify import verify_split

    if shards := foreign.find(folder, split, needs_binary=md5 or expect_md5 is not None):
        return foreign.verify(foreign.only_one(shards))
    return verify_split(open_split(folder, split), md5=md5, expect_md5=expect_md5, check_means=check_means)
