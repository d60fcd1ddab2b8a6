"""The settings that a command line asks for."""

import argparse

from beam_pipeline.config import files
from beam_pipeline.config.settings import OPTIONS, Settings
from beam_pipeline.stages.common.dataset_request import job_settings


def settings_of(arguments: argparse.Namespace) -> Settings:
    """Those of a `build` or `rebuild` command: what --config or --dataset names, with the flags on top."""
    config, flags = files.load(arguments.config, arguments.dataset), {x: getattr(arguments, x) for x in OPTIONS}
    if arguments.command == "rebuild":
        return job_settings(config, flags, versioned=True, keep=arguments.keep)
    return job_settings(config, flags)
