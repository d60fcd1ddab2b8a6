"""HashImages: the one stage of `audit`'s job. It reads finished splits, and stores a hash of each image."""

from beam_pipeline.audit import hashing
from beam_pipeline.audit.hashing import Piece
from beam_pipeline.outcome import Outcome
from beam_pipeline.stages.edges import Finished, Requested, Run
from beam_pipeline.stages.stage import Done, FanOut
from beam_pipeline.storage import urls


def split(requested: Requested) -> list[Piece]:
    """One job for each piece that no earlier audit has left."""
    settings = requested.run.settings
    every = {piece.url: piece for item in settings.hashing for piece in hashing.pieces_of(item, settings.output)}
    pieces = hashing.missing(list(every.values()))
    requested.run.channel.begin("hashing", sum(piece.stretch.count for piece in pieces))
    return pieces


def work(run: Run, piece: Piece) -> Done[int]:
    hashing.make(piece, run.channel.stop_check())
    run.channel.advance("hashing", urls.base_name(piece.url), piece.stretch.count)
    return Done(piece.stretch.count, {"images_hashed": piece.stretch.count})


def gather(requested: Requested, counts: list[int]) -> Finished:
    return Finished(requested.run, Outcome("built", "", requested.run.settings.output, count=sum(counts)))


def report(finished: Finished) -> Outcome:
    """There is nothing to publish or to clean up, so this only tells the driver."""
    finished.run.channel.finish(finished.outcome)
    return finished.outcome


HASH_IMAGES: FanOut[Requested, Piece, int, Finished] = FanOut("HashImages", split, work, gather)
