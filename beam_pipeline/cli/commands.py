"""One function a command. Each returns the exit code."""

import argparse
import json
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from beam_pipeline.base import serial
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.cli import summary
from beam_pipeline.cli.display import print_error, print_lines, showing_progress
from beam_pipeline.config import files
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.dataset import splits
from beam_pipeline.errors import DataError
from beam_pipeline.outcome import Outcome, Verdict
from beam_pipeline.request import dataset_settings
from beam_pipeline.storage import urls


def build(arguments: argparse.Namespace, beam_args: Sequence[str]) -> int:
    """`build` and `rebuild`."""
    started = time.monotonic()
    if beam_args:  # Checked first, so that `--ouput DIR` is told as a typo, and not as a missing --output.
        from beam_pipeline.runners import beam_options

        beam_options.parse(beam_args)
    settings = settings_of(arguments)
    outcome = _launch(settings, beam_args, waits=not arguments.no_wait, shared_paths=arguments.shared_paths)
    if arguments.json:
        print(json.dumps(serial.to_plain(outcome)))
    else:
        print_lines(summary.of_build(outcome, time.monotonic() - started))
        print_lines(summary.next_step(outcome, settings.output))
    return 0


def settings_of(arguments: argparse.Namespace) -> DatasetSettings:
    """The settings of a `build` or `rebuild` command: what --config or --dataset names, with the flags on top."""
    config, flags = files.load(arguments.config, arguments.dataset), {x: getattr(arguments, x) for x in OPTIONS}
    if arguments.command == "rebuild":
        return dataset_settings(flags, config, versioned=True, keep=arguments.keep)
    return dataset_settings(flags, config)


def verify(arguments: argparse.Namespace) -> int:
    """Checks each split, or each set of TFRecord files that has no manifest. Returns the exit code."""
    from beam_pipeline.integrity import foreign

    needs_binary = arguments.md5 or arguments.expect_md5 is not None
    verdicts = []
    for shards in foreign.find(arguments.folder, arguments.split, needs_binary=needs_binary):
        with showing_progress() as show:
            verdicts.append(foreign.verify(shards, show))
    verdicts = verdicts or _verify_splits(arguments)
    sound = all(verdict.sound for verdict in verdicts)
    if arguments.json:
        print(json.dumps({"status": "sound" if sound else "damaged", "splits": serial.to_plain(verdicts)}))
    else:
        for verdict in verdicts:
            print_lines(summary.of_verdict(verdict), to_errors=not verdict.sound)
    return 0 if sound else 1


def report(arguments: argparse.Namespace) -> int:
    """Checks a dataset, or one split of it, and writes its HTML page. Returns the exit code."""
    from beam_pipeline.report import report_url, write_report

    found, damaged = _open(arguments.folder, arguments.split)
    if not found:
        raise DataError(damaged[0].problems[0])
    names = [*(split.manifest.split for split in found), *(verdict.split for verdict in damaged)]
    url = report_url(found[0].folder, names, arguments.output)
    verdicts = [*map(_verdict_on, found), *damaged]
    for verdict in verdicts:
        print_lines(summary.of_verdict(verdict), to_errors=not verdict.sound)
    write_report(urls.normalise(arguments.folder), found, verdicts, url)
    print_lines([f"Wrote the report, to open in a browser: {url}"])
    return 0 if all(verdict.sound for verdict in verdicts) else 1


def export(arguments: argparse.Namespace) -> int:
    """Writes the files with which another library reads a split. Returns the exit code."""
    from beam_pipeline.outputs.tfrecord.export import export

    written = export(arguments.format, arguments.folder, arguments.split)
    for folder, in_folder in groupby(written, key=lambda url: url.rpartition("/")[0]):
        names = [urls.base_name(url) for url in in_folder]
        print_lines([f"Wrote {counted(len(names), 'file')} in {folder}: {examples(names)}"])
    return 0


def datasets(arguments: argparse.Namespace) -> int:
    """Lists the configs that --dataset takes, or prints one. Returns the exit code."""
    if arguments.name:
        print(files.shipped_text(arguments.name), end="")
        return 0
    purposes = {name: files.shipped_text(name).splitlines()[0].removeprefix("# ") for name in files.shipped_names()}
    width = max(map(len, purposes))
    print_lines(f"{name.ljust(width)}  {purpose}" for name, purpose in purposes.items())
    return 0


def demo(arguments: argparse.Namespace) -> int:
    """Builds generated pictures and reports on them. Returns the exit code."""
    from beam_pipeline.demo import prepare

    started = time.monotonic()
    settings = prepare(arguments.output)
    print_lines([f"The demo's pictures and their list are in {settings.input[0]}."])
    outcome = _launch(settings, ())
    print_lines(summary.of_build(outcome, time.monotonic() - started))
    code = report(argparse.Namespace(folder=outcome.folder, split=outcome.split, output=None))
    reading = f"images, labels = next(readers.open_binary({arguments.output!r}).batches(32))"
    print_lines(["To read the binary in Python:", "  from beam_pipeline import readers", f"  {reading}"])
    return code


def _verify_splits(arguments: argparse.Namespace) -> list[Verdict]:
    options = {"md5": arguments.md5, "expect_md5": arguments.expect_md5, "check_means": arguments.check_means}
    if arguments.md5 or arguments.expect_md5:  # That belongs to one split.
        return [_verdict_on(splits.open_split(arguments.folder, arguments.split), **options)]
    found, damaged = _open(arguments.folder, arguments.split)
    return sorted([*damaged, *(_verdict_on(split, **options) for split in found)], key=lambda verdict: verdict.split)


def _verdict_on(split: splits.Split, **options: Any) -> Verdict:
    from beam_pipeline.integrity.verify import verify_split

    with showing_progress() as show:
        return verify_split(split, **options, on_progress=show)


def _open(folder: str, name: str | None) -> tuple[list[splits.Split], list[Verdict]]:
    """The split with this name, or else all. One with a damaged manifest gets a verdict, and the others go on."""
    root = splits.current_folder(urls.normalise(folder))
    # A version is published whole, so a split without a manifest is damage there, and no build under way.
    is_a_version = root != urls.normalise(folder)
    names = [] if name else splits.names_begun(root) if is_a_version else splits.split_names(root)
    if len(names) < 2:
        return [splits.open_split(root, name)], []
    found, damaged = [], []
    for each in names:
        try:
            found.append(splits.open_split(root, each))
        except DataError as error:
            damaged.append(Verdict(each, root, 0, 0, (str(error),)))
    return found, damaged


def _launch(settings: DatasetSettings, beam_args: Sequence[str], **options: bool) -> Outcome:
    with showing_progress() as show:
        from beam_pipeline.runners.launch import launch

        return launch(settings, beam_args, on_progress=show, report=print_error, **options)
