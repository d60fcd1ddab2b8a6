"""WebDataset shards: tars in which consecutive files with one key make a sample."""
