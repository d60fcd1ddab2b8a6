"""HashImages: the one stage of `audit`'s job. It reads finished splits, and stores a hash of each image."""

from dataclasses import dataclass

from beam_pipeline.audit import hashing
from beam_pipeline.audit.hashing import Piece
from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import AuditSettings
from beam_pipeline.outcome import Outcome
from beam_pipeline.stages.edges import DatasetRun, Requested
from beam_pipeline.stages.stage import Done, FanOut, Step
from beam_pipeline.storage import urls


@dataclass(frozen=True)
class Hashed:
    """The edge after the stage: `count` images have been hashed."""

    run: DatasetRun
    count: int


def make_jobs(requested: Requested[AuditSettings]) -> list[tuple[Channel, Piece]]:
    """One job for each piece that no earlier audit has left."""
    settings, channel = requested.settings, requested.run.channel
    every = {piece.url: piece for item in settings.hashing for piece in hashing.pieces_of(item, settings.output)}
    pieces = hashing.missing(list(every.values()))
    channel.begin("hashing", sum(piece.stretch.count for piece in pieces))
    return [(channel, piece) for piece in pieces]


def work(job: tuple[Channel, Piece]) -> Done[int]:
    """Hashes one piece's images, and returns their number."""
    channel, piece = job
    hashing.make(piece, channel.stop_check())
    channel.advance("hashing", urls.base_name(piece.url), piece.stretch.count)
    return Done(piece.stretch.count, {"images_hashed": piece.stretch.count})


def gather(requested: Requested[AuditSettings], counts: list[int]) -> Hashed:
    return Hashed(requested.run, sum(counts))


def report(hashed: Hashed) -> Outcome:
    """There is nothing to publish or to clean up, so this only tells the driver."""
    outcome = Outcome("built", "", hashed.run.space.root, count=hashed.count)
    hashed.run.channel.finish(outcome)
    return outcome


HASH_IMAGES = FanOut("HashImages", make_jobs, work, gather)
REPORT = Step("Report", report)
