"""Each storage call, each write to the progress folder and each job's result of a small build fails, one at a time.

An undisturbed run lists the points. `make test` tries a seeded sample of them, and `make faults` all.
"""

import errno
import gzip
import os
import random
import re
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

import beam_pipeline
from beam_pipeline import DataError, Error, StorageError, storage
from beam_pipeline.pipeline import transforms
from tests.support import files, graph, make, steps
from tests.support.intercept import CHANGES, intercept
from tests.support.outputs import EVERY_FORMAT

EVERY_POINT = bool(os.environ.get("IMAGENET_BEAM_SWEEP"))
SLICES = 4 if EVERY_POINT else 1
SAMPLE = {"storage": 6, "progress": 1, "result": 1}

MEMBERS = make.in_class_folders(4, 2, size=(16, 16))
WITH_A_BAD_IMAGE = MEMBERS | {"c0/002.jpg": b"broken"}
_VARYING = re.compile(r"imagenet-beam-\w{8}(?=/|$)|[0-9a-f]{8,}")


@dataclass(frozen=True)
class Scenario:
    archive: bytes
    run: Callable
    options: dict
    # The options of a split that is there before.
    earlier: dict | None = None
    store: str = "disk"
    # Whether the undisturbed run is a refusal.
    fails: bool = False
    beam_args: tuple = graph.ONE_WORKER


SCENARIOS = {
    "build": Scenario(make.tar(MEMBERS), graph.build, {"shards": 2, "md5": True}),
    "skip, from a tar.gz, over another split": Scenario(
        gzip.compress(make.tar(WITH_A_BAD_IMAGE)),
        graph.build,
        {"shards": 2, "on_bad_image": "skip", "overwrite": True},
        earlier={"shards": 3, "on_bad_image": "skip"},
    ),
    "rebuild and prune": Scenario(make.tar(MEMBERS), graph.rebuild, {"shards": 1, "keep": 1}, earlier={"first": 2}),
    "build on GCS": Scenario(make.tar(MEMBERS), graph.build, {"shards": 1}, store="strict_gcs"),
    "every format": Scenario(
        make.tar(MEMBERS),
        graph.build,
        {"shards": 1, "write": EVERY_FORMAT, "overwrite": True},
        earlier={"shards": 2, "write": EVERY_FORMAT},
    ),
    "a bad image": Scenario(
        make.tar(WITH_A_BAD_IMAGE), graph.build, {"shards": 1}, fails=True, beam_args=graph.THREADS
    ),
}


class Saboteur:
    """Notes each point that a run passes, as (kind, what, where, how often before), and fails the chosen one."""

    def __init__(self, temporary, chosen=None):
        self.temporary, self.chosen, self.passed, self.has_struck = str(temporary), chosen, [], False
        self._seen, self._lock = Counter(), threading.Lock()

    def strikes(self, kind, what, where):
        where = _VARYING.sub("*", where)
        with self._lock:
            point = (kind, what, where, self._seen[kind, what, where])
            self._seen[kind, what, where] += 1
            self.passed.append(point)
        self.has_struck |= point == self.chosen
        return point == self.chosen

    @contextmanager
    def at_work(self, output):
        results, real_open = transforms._Work._results, os.open

        @contextmanager
        def around(method, url):
            in_progress_folder = url.startswith(self.temporary)
            if in_progress_folder and method not in CHANGES:  # The driver reads there on a timer.
                yield
                return
            kind = "progress" if in_progress_folder else "storage"
            error = StorageError(f"{url}: the disk failed. Run the same command again.")
            if self.strikes(kind, method, url.removeprefix(output)):
                raise error
            yield
            if method in CHANGES and self.strikes(kind, f"{method}, once it is done", url.removeprefix(output)):
                raise error

        def opened(path, flags, *rest, **named):
            is_new = flags & os.O_CREAT and str(path).startswith(self.temporary)
            if is_new and self.strikes("progress", "open", str(path)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
            return real_open(path, flags, *rest, **named)

        def delivered(work, ended):
            for item in results(work, ended):
                job = f"{work._stage.name} {item.number}"
                lost, doubled = (self.strikes("result", how, job) for how in ("lost", "doubled"))
                yield from [item] * (1 - lost + doubled)

        with pytest.MonkeyPatch.context() as patch:
            for store in {storage.DISK, storage.store(output)}:
                intercept(patch, store, around)
            patch.setattr(os, "open", opened)
            patch.setattr(transforms._Work, "_results", delivered)
            patch.setattr(tempfile, "tempdir", self.temporary)
            yield


def readers_see(output):
    """The digests of the split that a reader opens, which must be sound, or None if there is none."""
    try:
        verdict = beam_pipeline.verify(output)
    except DataError as error:
        assert "LATEST.validation" not in files.listing(output) and "does not exist" in str(error)
        return None
    assert verdict.problems == ()
    return files.published(verdict.folder)


def chosen_from(points, slice_number):
    points = sorted(points)
    if EVERY_POINT:
        return points[slice_number::SLICES]
    draw = random.Random(0)
    return [x for kind, count in SAMPLE.items() for x in draw.sample([x for x in points if x[0] == kind], count)]


@pytest.mark.slow
@pytest.mark.parametrize("slice_number", range(SLICES))
@pytest.mark.parametrize("name", SCENARIOS)
def test_any_one_fault_ends_in_the_clean_bytes_or_a_clear_error(request, tmp_path, name, slice_number):
    scenario = SCENARIOS[name]
    place, source = request.getfixturevalue(scenario.store), files.put(tmp_path / "in", scenario.archive)
    (temporary := tmp_path / "tmp").mkdir()
    (start := tmp_path / "start").mkdir()
    if scenario.earlier:
        scenario.run(source, start, **scenario.earlier)
    before = readers_see(start)

    def attempt(number, point):
        output, saboteur = f"{place}/out-{number}", Saboteur(temporary, point)
        if scenario.earlier:
            shutil.copytree(start, output)
        try:
            with saboteur.at_work(output):
                scenario.run(source, output, scenario.beam_args, **scenario.options)
        except Error as error:
            return output, saboteur, error
        return output, saboteur, None

    output, undisturbed, error = attempt("clean", None)
    assert bool(error) == scenario.fails
    if scenario.fails:
        assert any("failure.json" in where for _, _, where, _ in undisturbed.passed)
    corrected = scenario.options | ({"on_bad_image": "skip"} if scenario.fails else {})
    scenario.run(source, output, **corrected)
    corrected |= {"versioned": scenario.run is graph.rebuild}  # The many reruns do without Beam's start-up.
    clean = readers_see(output)
    assert clean and clean != before

    points, struck = chosen_from(set(undisturbed.passed), slice_number), Counter()
    for number, point in enumerate(points):
        output, saboteur, error = attempt(number, point)
        struck[saboteur.has_struck, bool(error)] += 1
        if error:
            assert re.search("again|TMPDIR|--on-bad-image skip", str(error)) and "Traceback" not in str(error), point
            assert readers_see(output) in (before, None), point
        else:
            assert not scenario.fails and readers_see(output) == clean, point
        if scenario.fails and point[0] != "progress":  # Its claim may stand, as after a kill.
            with pytest.raises(DataError, match="--on-bad-image skip"):
                steps.build(source, output, **scenario.options)
        steps.build(source, output, **corrected)
        assert readers_see(output) == clean, point
        assert not [path for path in files.listing(output) if path.startswith("_work")], point
    print(f"\n{name}: {len(points)} points; {struck[True, True]} errors, {struck[True, False]} survived")
    assert struck[False, False] + struck[False, True] <= len(points) // 10  # Threads pass a few points only at times.
