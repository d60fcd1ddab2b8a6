"""`audit`: its options, and what it says."""

import argparse
import difflib
import json
from collections.abc import Iterator, Sequence

from beam_pipeline.audit import result_files, summary
from beam_pipeline.audit.examination import Examined, Request, examine
from beam_pipeline.audit.results import Copies, Example
from beam_pipeline.audit.summary import brief
from beam_pipeline.base import serial
from beam_pipeline.base.wording import counted, option
from beam_pipeline.cli.arguments import make_parser
from beam_pipeline.cli.display import print_error, print_lines, showing_progress
from beam_pipeline.config.jobs import AuditSettings
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.dataset import layout
from beam_pipeline.errors import UsageError
from beam_pipeline.storage import urls

_GROUPS_SHOWN, _SUSPECTS_SHOWN = 3, 10


def audit(arguments: argparse.Namespace, beam_args: Sequence[str]) -> int:
    """Looks for leaks, duplicates and wrong labels. Returns the exit code."""
    request = _request(arguments)
    _check_beam_args(beam_args)
    with showing_progress() as show:

        def run_job(settings: AuditSettings) -> None:
            from beam_pipeline.runners.launch import launch

            launch(settings, beam_args, shared_paths=arguments.shared_paths, on_progress=show, report=print_error)

        examined = examine(request, run_job, show)
    found = examined.audit
    if examined.not_stored:
        print_error(f"Warning: the findings were not stored. Name a folder with --output. {examined.not_stored}")
    if arguments.json:
        print(json.dumps({"status": "faulty" if found.has_faults else "clean", **serial.to_plain(found)}))
    else:
        print_lines(_lines(request, examined))
    return 1 if found.has_faults else 0


def _request(arguments: argparse.Namespace) -> Request:
    for name in ("classes", "model_values", "suspects"):
        if getattr(arguments, name) is not None and not arguments.model:
            raise UsageError(f"--{name.replace('_', '-')} needs --model.")
    if arguments.suspects is not None and arguments.suspects < 1:
        raise UsageError(f"--suspects must be 1 or more, not {arguments.suspects}.")
    folder = urls.normalise(arguments.folder)
    return Request(
        folder=folder,
        results=urls.normalise(arguments.output or urls.join(folder, layout.AUDIT)),
        near=arguments.near,
        write_exclude=arguments.write_exclude and urls.normalise(arguments.write_exclude),
        model=arguments.model,
        model_values=arguments.model_values,
        classes=arguments.classes and urls.normalise(arguments.classes),
        suspects=arguments.suspects or 0,
    )


def _check_beam_args(beam_args: Sequence[str]) -> None:
    """Most audits run no job, and would then pass over a misspelt flag."""
    own = make_parser()[1]["audit"]._option_string_actions
    for flag in (argument.partition("=")[0] for argument in beam_args if argument.startswith("--")):
        if flag[2:].replace("-", "_") in OPTIONS:
            raise UsageError(f"{flag} is an option of `build`. `audit` takes every split as it is.")
        if close := difflib.get_close_matches(flag, own, 1, 0.8):
            raise UsageError(f"{flag} is not an option of `audit`. Did you mean {close[0]}?")
    if beam_args:
        from beam_pipeline.runners import beam_options

        beam_options.parse(beam_args)


def _lines(request: Request, examined: Examined) -> Iterator[str]:
    found = examined.audit
    splits = ", ".join(f"{split} {count:,}" for split, count in found.counts.items())
    copies = "exact and near copies" if found.searched_near else "exact copies"
    yield f"Audited {counted(sum(found.counts.values()), 'image')} ({splits}) for {copies}."
    for title, lines in summary.counts(found).items():
        yield from (f"  {'' if number else title:<15}{line}" for number, line in enumerate(lines))
    for title, groups in summary.groups_by_title(found).items():
        yield f"{title}:"
        yield from (f"  {_pair(group)}" for group in groups[:_GROUPS_SHOWN])
    for agreement in found.agreements:
        yield from summary.of_agreement(agreement)
    if found.suspects:
        yield "Suspects, by the probability that the model gives their label. It may be the model that is wrong:"
    for suspect in found.suspects[:_SUSPECTS_SHOWN]:
        guess = brief(suspect.model_labelled_as)
        yield f"  {suspect.probability:.1e}  {_named(suspect.example)}, model-labelled {guess}"
    yield "Not checked:"
    yield from (f"  {line}" for line in found.not_checked)
    if not examined.not_stored:
        yield f"All findings are in {urls.join(request.results, result_files.TABLE)}"
    if request.write_exclude:
        yield from examined.on_exclusions
        yield f"Build with {option('--exclude', request.write_exclude)}, and for `build`, --overwrite."
    elif found.leaks or found.conflicts.count or found.duplicates:
        yield "--write-exclude FILE lists what to leave out, for `build --exclude`."


def _pair(group: Copies) -> str:
    more = f", and {group.count - 2:,} more" if group.count > 2 else ""
    return (" = " if group.is_exact else " ~ ").join(map(_named, group.examples[:2])) + more


def _named(example: Example) -> str:
    return f"{summary.place(example)} ({brief(example.class_name)})"
