"""Refusing a split that would share images with a stored one, because --holdout dealt them in another way."""

from collections.abc import Iterable

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Identity
from beam_pipeline.errors import DataError


def refuse_overlap(settings: Settings, staying: Iterable[Identity]) -> None:
    """Raises DataError if a split that is `staying` comes from the same source as this one, by other shares or seed."""
    for options in (identity.options for identity in staying):
        name, holdout = options["split"], options.get("holdout", {})
        if options.get("held_out_of", name) != settings.split_in_source or not (holdout or settings.holdout):
            continue
        if (holdout, options["seed"]) != (settings.holdout, settings.seed):
            shares = ",".join(f"{split}={share:g}" for split, share in holdout.items())
            how = f"with --holdout {shares} --seed {options['seed']}" if holdout else "without --holdout"
            if name == settings.split_in_source or name in settings.holdout:
                advice = "Leave --split out, so that both are built."
            else:
                advice = f"Choose another --output, or delete {layout.manifest(name)} and the files that it lists."
            raise DataError(f"{name} was built {how}, so it would share images with {settings.split}. {advice}")
