"""Reading a finished split, from a path, gs:// or s3://.

Labels count from 0, whatever the shards hold. In a split built with `--labels-from none`, every label is -1.

The public API is the names below, and those of `beam_pipeline.readers.tf_data`, which alone imports TensorFlow.
Nothing here imports Beam or PyTorch.
"""

from beam_pipeline.readers._binary import Binary, open_bare_binary, open_binary
from beam_pipeline.readers._datasets import ListDataset, ShardDataset
from beam_pipeline.readers._shared import current_folder

__all__ = ["Binary", "ListDataset", "ShardDataset", "current_folder", "open_bare_binary", "open_binary"]
