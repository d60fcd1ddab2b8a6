"""A TFDS dataset of ArrayRecord shards, which Grain reads at random."""
