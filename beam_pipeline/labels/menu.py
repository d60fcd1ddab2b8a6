"""A refusal is a menu: each way to label the images, with its classes and the flags that pick it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

from beam_pipeline.base.texts import Mask
from beam_pipeline.base.wording import choices, counted, examples, option
from beam_pipeline.config.options import flag_of
from beam_pipeline.dataset.manifest import LABELS
from beam_pipeline.errors import DataError
from beam_pipeline.labels import folders, implied
from beam_pipeline.labels.candidate import Candidate, Options
from beam_pipeline.labels.gather import Found
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import InDoubt, Numbering, SeveralLabels
from beam_pipeline.labels.other_splits import LacksClass
from beam_pipeline.storage import urls
from beam_pipeline.tables import multi_hot

_MAX_SHOWN = 12
_OTHER_WAYS = (
    "Name a list with --label-file and --label-column, a class in the file's name with --label-pattern, or an "
    "unlabelled split with --labels-from none. `imagenet-beam inspect` shows what a source holds."
)


@dataclass(frozen=True)
class Question:
    """Which images need labels, and how to try a candidate on them."""

    images: Images
    # The members that this split takes if they have a label.
    wanted: Mask
    # Numbers a candidate's labels as the build would. Raises `DataError` as the build would.
    number: Callable[[Candidate], Numbering]
    # Whether a candidate's labels are all names or ids in --classes, or in the class table of another split.
    is_known: Callable[[Candidate], bool]

    def lacking(self, candidate: Candidate) -> int:
        """How many of the wanted images a candidate leaves without a label."""
        wanted_images = self.wanted & self.images.is_taken
        return int(wanted_images.sum()) - candidate.count_among(wanted_images)


def refusal(problem: str, candidates: Sequence[Candidate], question: Question) -> DataError:
    """The error that states the problem, and then offers the candidates."""
    shown = in_order(candidates, question)
    lines = [
        f"  {describe(candidate, question)}." + (f" Pass {flags(options)}" if options else "")
        for candidate in shown[:_MAX_SHOWN]
        for options in list(working_options(candidate, question)) or [{}]
    ]
    if len(shown) > _MAX_SHOWN:
        lines.append(f"  and {len(shown) - _MAX_SHOWN:,} more.")
    return DataError(problem, *(["The choices:", *lines] if lines else []), _OTHER_WAYS)


def in_order(candidates: Sequence[Candidate], question: Question) -> list[Candidate]:
    """What a menu shows, the likeliest first. Where nothing else fits, the files' names may have the classes."""
    images = question.images
    parts = {part for folder in images.folders_of(images.is_taken) for part in folder.split("/")}
    has_others = any(x.standing and not x.doubt for x in candidates) or any(map(folders.is_no_class, parts))
    patterns = [] if has_others or images.settings.names_its_labels else implied.usual_patterns(images)
    shown = [x for x in (*candidates, *patterns) if x.picked_by and x.count_among(question.wanted)]
    shown = [x for x in shown if len(x.labels) > 1] or shown
    return sorted(shown, key=lambda candidate: (bool(candidate.doubt), -candidate.standing))


def describe(candidate: Candidate, question: Question) -> str:
    """A candidate with its number of classes and a few labels."""
    labels, lacking = sorted(candidate.labels_among(question.wanted)), question.lacking(candidate)
    return (
        f"{candidate.title}: {counted(len(labels), 'class')} ({examples(labels)})"
        + (f", and none for {counted(lacking, 'image')}" if lacking else "")
        + (f", but {candidate.doubt}" if candidate.doubt else "")
    )


def working_options(candidate: Candidate, question: Question) -> Iterator[Options]:
    """The options that pick a candidate, if it labels most images and its labels can be numbered."""
    lacking = question.lacking(candidate) if question.images.settings.on_unlabelled == "fail" else 0
    if lacking > candidate.count_among(question.wanted):
        return
    more: Options = {}
    try:
        question.number(candidate)
    except SeveralLabels:
        more = {"multi_label": ""}
    except (InDoubt, LacksClass):  # That is a question of its own, which the next run asks.
        pass
    except DataError:
        return
    for options in candidate.picked_by:
        skip = {"on_unlabelled": "skip"} if lacking and "include" not in options else {}
        yield {**options, **more, **skip}


def flags(options: Options) -> str:
    """Options as a user would type them."""
    return " ".join(option(flag_of(name), value) if value else flag_of(name) for name, value in options.items())


def no_labels(found: Found, question: Question) -> str:
    """The problem where the rule has no candidate."""
    return " ".join((_no_labels(found, question), *islice(_on_multi_hot(found, question.images), 1)))


def _on_multi_hot(found: Found, images: Images) -> Iterator[str]:
    for listed in found.lists.for_labels if images.settings.takes_labels_of_lists else ():
        if marks := [] if images.settings.multi_label else multi_hot.class_columns(listed.table, listed.name):
            shown = examples(listed.table.header[at] for at in marks)
            yield f"If the columns {shown} of {listed.table.file} each mark a class, pass --multi-label."


def _no_labels(found: Found, question: Question) -> str:
    images = question.images
    if images.settings.label_file and images.settings.takes_labels_of_lists:
        return f"Nothing says which column of {urls.display(images.settings.label_file)} has the labels."
    if found.lists.unrelated and images.settings.takes_labels_of_lists:
        return str(found.lists.unrelated[0])
    if (schema := images.catalogue.record_schema) and schema.label_field and images.settings.takes_labels_of_records:
        several = f"--multi-label for its {LABELS.name}, or " if LABELS.name in schema.other_fields else ""
        return (
            f"Every record of {examples(schema.files)} has -1 or nothing as its {schema.label_field}. "
            f"Pass {several}--labels-from none for an unlabelled split."
        )
    if schema and schema.other_fields and images.settings.takes_labels_of_records:
        several = " For a list of labels, pass --multi-label." if LABELS.name in schema.other_fields else ""
        others = choices(schema.other_fields)
        return f"{examples(schema.files)} has no field of labels. Its other fields are {others}.{several}"
    wanted = compress(images.names, images.is_taken & question.wanted)
    others = examples(images.other_files.values())
    return (
        f"No labels were found for {examples(wanted)}."
        + (f" {flags({'label_pattern': pattern})} matches none." if (pattern := images.settings.label_pattern) else "")
        + (f" Besides images, the source holds {others}." if others else "")
    )
