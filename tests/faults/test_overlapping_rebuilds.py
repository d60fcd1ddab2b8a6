"""The pointer always names a whole version, and never goes back."""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import beam_pipeline
from beam_pipeline import DataError, Error, StorageError, storage
from beam_pipeline.base import liveness
from beam_pipeline.dataset.versions import choosing, ledger
from tests.support import files, graph, make, steps
from tests.support.intercept import intercept
from tests.support.turns import TakingTurns

SEEDS = int(os.environ.get("IMAGENET_BEAM_SCHEDULES", "8"))
A, B = {"first": 10}, {"first": 20}


@pytest.fixture
def root(place):
    return f"{place}/root"


def count_in(root):
    verdict = beam_pipeline.verify(root)
    assert verdict.problems == ()
    return verdict.count


def contents(root):
    """The names in the root, less the pointer."""
    return {f"{root}/{path.partition('/')[0]}" for path in files.listing(root) if "/" in path}


@contextmanager
def held_before_advancing(monkeypatch, source, root, **options):
    """Yields the future of a rebuild, which waits until the block ends."""
    advance, arrived, released = choosing.advance, threading.Event(), threading.Event()

    def waiting(*arguments):
        if not arrived.is_set():
            arrived.set()
            assert released.wait(120)
        return advance(*arguments)

    monkeypatch.setattr(choosing, "advance", waiting)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(graph.rebuild, source, root, **options)
        try:
            assert arrived.wait(120)
            yield future
        finally:
            released.set()


@pytest.mark.slow
def test_a_version_is_not_pruned_under_the_run_that_found_it(source, root, monkeypatch):
    graph.rebuild(source, root, **B)
    graph.rebuild(source, root, **A)
    with held_before_advancing(monkeypatch, source, root, keep=1, **B) as older:
        newer = graph.rebuild(source, root, keep=1, **A)
    assert (older.result().status, newer.status, count_in(root)) == ("superseded", "unchanged", 10)
    assert beam_pipeline.verify(older.result().folder).sound
    assert graph.rebuild(source, root, keep=1, **A).pruned == (older.result().fingerprint,)
    assert contents(root) == {newer.folder}


@pytest.mark.slow
def test_a_run_that_changes_nothing_still_outranks_an_older_one(source, root, monkeypatch):
    graph.rebuild(source, root, **A)
    with held_before_advancing(monkeypatch, source, root, **B) as older:
        assert graph.rebuild(source, root, **A).status == "unchanged"
    assert (older.result().status, count_in(root)) == ("superseded", 10)


@pytest.mark.slow
def test_a_run_that_changes_nothing_leaves_the_pointer_untouched(source, root):
    graph.rebuild(source, root, keep=1)
    before = storage.stat(f"{root}/LATEST.validation")
    graph.rebuild(source, root, keep=1)
    assert storage.stat(f"{root}/LATEST.validation") == before


@pytest.mark.slow
def test_the_pointer_does_not_move_to_a_version_that_lost_a_file(source, root, monkeypatch):
    first = graph.rebuild(source, root, **A)
    with held_before_advancing(monkeypatch, source, root, keep=1, **B) as held:
        (folder,) = contents(root) - {first.folder, f"{root}/_work"}
        files.delete(f"{folder}/validation-00003-of-00008")
    with pytest.raises(StorageError, match="lost files after it was checked, so the pointer stays"):
        held.result()
    assert count_in(root) == 10
    assert contents(root) != {(second := graph.rebuild(source, root, keep=1, **B)).folder} and count_in(root) == 20
    assert contents(root) == {second.folder}


@pytest.mark.slow
@pytest.mark.parametrize("keep", [None, 1])
def test_abandoned_work_is_pruned(source, members, root, keep):
    graph.interrupt("rebuild", source, root)
    files.put(source, make.tar(dict(list(members.items())[:40])))
    outcome = graph.rebuild(source, root, keep=keep)
    assert contents(root) == {outcome.folder}
    assert outcome.notes[-1].startswith("Removed the unfinished work of ")


def test_a_version_that_was_finished_and_never_made_current_is_pruned(source, root):
    steps.Stepper(source, root, versioned=True, **B).through("Publish").end()
    assert {graph.rebuild(source, root, **A).folder} == contents(root)


@pytest.mark.slow
def test_the_work_of_a_live_run_is_not(source, root):
    slow = steps.Stepper(source, root, versioned=True, **B).through("ConvertImages")
    work = [path for path in files.listing(root) if "/receipts/" in path]
    shutil.rmtree(slow.run.channel.folder)
    graph.rebuild(source, root, keep=1, **A)
    assert work and set(work) <= set(files.listing(root))
    assert (slow.finish().status, count_in(root)) == ("superseded", 10)


def test_a_twin_that_fails_does_not_give_away_a_live_runs_work(source, output):
    slow = steps.Stepper(source, output, versioned=True).through("ConvertImages")
    with pytest.raises(DataError, match="--max-pixels"):
        steps.build(source, output, versioned=True, max_pixels=1000)
    graph.rebuild(source, output, **A)
    assert slow.finish().status == "superseded"


def test_a_run_in_another_process_is_alive_until_that_ends():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        owner = liveness.local_owner("gone", process.pid)
        assert not liveness.has_ended(owner)
        process.kill()
    assert liveness.has_ended(owner)


def test_the_work_of_a_killed_build_goes_once_the_folder_is_a_root(source, output):
    steps.Stepper(source, output).through("ConvertImages")
    assert {graph.rebuild(source, output).folder} == contents(output)


@pytest.mark.parametrize(("hours_ago", "stays"), [(23, True), (25, False), (-1000, False)])
def test_a_run_on_another_machine_counts_as_alive_for_a_day(source, output, monkeypatch, hours_ago, stays):
    with monkeypatch.context() as patch:
        since = time.time() - 3600 * hours_ago
        patch.setattr(liveness, "local_owner", lambda folder, driver: liveness.Owner(since, folder, driver, "there"))
        steps.Stepper(source, output, versioned=True, **B).through("ConvertImages").end()
    graph.rebuild(source, output, **A)
    assert (output / "_work").exists() == stays


@pytest.mark.slow
def test_a_pointer_from_the_future_freezes_nothing(source, root, monkeypatch):
    current = graph.rebuild(source, root, **A).fingerprint
    files.put(f"{root}/LATEST.validation", f"{current}\n{json.dumps({'started': time.time_ns() + 10**18})}\n")
    assert (graph.rebuild(source, root, **B).status, count_in(root)) == ("built", 20)
    with held_before_advancing(monkeypatch, source, root, first=30) as older:
        assert graph.rebuild(source, root, **A).status == "built"
    assert (older.result().status, count_in(root)) == ("superseded", 10)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"overwrite": True}])
def test_build_refuses_a_root_of_versions(source, root, options):
    graph.rebuild(source, root, **A)
    before = files.digests(root)
    with pytest.raises(DataError, match=r"LATEST\.validation shows that `rebuild` keeps versions .* Run `rebuild`"):
        graph.build(source, root, **B, **options)
    assert files.digests(root) == before
    assert graph.build(source, root, split="calibration").status == "built"


@pytest.mark.slow
def test_rebuild_says_that_it_hides_a_split_of_build(source, output):
    """Version 0.1 let a rebuild start beside one."""
    first = graph.rebuild(source, output, **A)
    shutil.copytree(first.folder, output, dirs_exist_ok=True)
    assert "no longer see the split" in graph.rebuild(source, output, **B).notes[-1]


class Rebuild(TakingTurns):
    """A rebuild of the first `count` images that moves only when told to, by one storage call at a time."""

    def __init__(self, source, root, count, **options):
        self.count = count
        self.stepper = steps.Stepper(source, root, versioned=True, first=count, shards=1, write="tfrecord", **options)
        super().__init__(self.stepper.finish, self.stepper.end)


class Model:
    """Runs in the order in which they began. The pointer belongs to one of them, and only ever to a later one."""

    def __init__(self, root):
        self.root, self.order, self.earliest = root, [], 0

    def check(self):
        for rank, run in enumerate(self.order):
            if run.result:  # Whatever its status, no run before it may have the pointer now.
                self.earliest = max(self.earliest, rank)
        if not (self.root / "LATEST.validation").exists():
            assert not any(run.result for run in self.order)
            return
        count = count_in(self.root)
        ranks = [rank for rank, run in enumerate(self.order) if run.count == count and rank >= self.earliest]
        assert ranks, "the pointer is on an older version"
        self.earliest = ranks[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_rebuilds_in_any_interleaving_with_kills_and_pruning(tmp_path, output, monkeypatch, seed):
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(4, 2, size=(8, 8))))
    draw, model, misjudged = random.Random(seed), Model(output), []
    begin, has_ended = ledger.begin, ledger.has_ended

    @contextmanager
    def around(method, url):
        run = threading.current_thread()
        is_shared = url.startswith(str(output)) and not any(x in url for x in ("/parts", "/listings", "/staged"))
        if is_shared and isinstance(run, Rebuild) and run in model.order:
            run.pause()
        yield

    def begun(*arguments):
        hold = begin(*arguments)
        model.order.append(threading.current_thread())
        model.order[-1].owner = hold.owner
        if draw.random() < 0.2:  # As a run on another machine is after a day.
            misjudged.append(hold.owner)
        return hold

    monkeypatch.setattr(ledger, "begin", begun)
    monkeypatch.setattr(ledger, "has_ended", lambda owner: owner in misjudged or has_ended(owner))
    intercept(monkeypatch, storage.DISK, around)
    running = []
    while running or len(model.order) < 12:
        if len(model.order) < 12 and len(running) < 3 and (not running or draw.random() < 0.3):
            options = {"keep": draw.choice([1, 1, 1, 2, None]), "force": draw.random() < 0.1}
            running.append(Rebuild(source, output, draw.choice([1, 2, 3]), **options))
        run, kill = draw.choice(running), draw.random() < 0.03
        for _ in range(draw.choice([1, 2, 5, 10, 30, 100])):
            if not run.has_ended:
                run.move(kill)
                model.check()
        running = [run for run in running if not run.has_ended]

    assert all(isinstance(run.error, Error | None) for run in model.order)
    assert sum(bool(run.result) for run in model.order) >= 4
    # A run that was taken for dead may have gone on writing into its version while that was deleted.
    excused = {run.stepper.run.space.output for run in model.order if run.owner in misjudged}
    last = steps.build(source, output, versioned=True, keep=1)
    assert (count_in(output), contents(output) - excused) == (4, {last.folder})
