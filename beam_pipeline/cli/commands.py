"""One function a command. Each returns the exit code."""

import argparse
import json
import time
from collections.abc import Sequence
from itertools import groupby

from beam_pipeline.base import serial
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.cli import config, summary
from beam_pipeline.cli.display import print_lines, showing_progress
from beam_pipeline.config import files
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import splits
from beam_pipeline.errors import DataError
from beam_pipeline.outcome import Outcome, Verdict
from beam_pipeline.storage import urls


def build(arguments: argparse.Namespace, beam_args: Sequence[str]) -> int:
    """`build` and `rebuild`."""
    started = time.monotonic()
    outcome = _launch(config.settings_of(arguments), beam_args, not arguments.no_wait, arguments.shared_paths)
    if arguments.json:
        print(json.dumps(serial.to_plain(outcome)))
    else:
        print_lines(summary.of_build(outcome, time.monotonic() - started))
    return 0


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
    """Checks a split and writes its HTML page. Returns the exit code."""
    return _report(splits.open_split(arguments.folder, arguments.split), arguments.output)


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
    code = _report(splits.open_split(outcome.folder, outcome.split), None)
    print_lines(
        [
            "To read the binary in Python:",
            "  from beam_pipeline import readers",
            f"  images, labels = next(readers.open_binary({arguments.output!r}).batches(32))",
        ]
    )
    return code


def _verify_splits(arguments: argparse.Namespace) -> list[Verdict]:
    """Of several splits, one whose manifest is damaged does not keep the others from being checked."""
    from beam_pipeline.integrity.verify import verify_split

    root, verdicts = splits.current_folder(urls.normalise(arguments.folder)), []
    names = _splits_to_verify(root, arguments)
    for name in names:
        try:
            split = splits.open_split(root, name)
        except DataError as error:
            if name is None or len(names) == 1:
                raise
            verdicts.append(Verdict(name, root, 0, 0, (str(error),)))
            continue
        with showing_progress() as show:
            options = {"md5": arguments.md5, "expect_md5": arguments.expect_md5, "check_means": arguments.check_means}
            verdicts.append(verify_split(split, **options, on_progress=show))
    return verdicts


def _splits_to_verify(root: str, arguments: argparse.Namespace) -> Sequence[str | None]:
    """None stands for the split that `open_split` chooses."""
    if arguments.split or arguments.md5 or arguments.expect_md5:  # An MD5 belongs to one split.
        return [arguments.split]
    # A version is published whole, so a split without a manifest is damage there, and no build under way.
    is_a_version = root != urls.normalise(arguments.folder)
    names = splits.names_begun(root) if is_a_version else splits.split_names(root)
    return names if len(names) > 1 else [None]


def _report(split: splits.Split, output: str | None) -> int:
    from beam_pipeline.integrity.verify import verify_split
    from beam_pipeline.report import report_url, write_report

    url = report_url(split, output)
    with showing_progress() as show:
        verdict = verify_split(split, on_progress=show)
    print_lines(summary.of_verdict(verdict), to_errors=not verdict.sound)
    write_report(split, verdict, url)
    print_lines([f"Wrote the report, to open in a browser: {url}"])
    return 0 if verdict.sound else 1


def _launch(settings: Settings, beam_args: Sequence[str], waits: bool = True, shared_paths: bool = False) -> Outcome:
    with showing_progress() as show:
        from beam_pipeline.runners.launch import launch

        return launch(
            settings,
            beam_args,
            waits=waits,
            shared_paths=shared_paths,
            on_progress=show,
            report=lambda line: print_lines([line], to_errors=True),
        )
