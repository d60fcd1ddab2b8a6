"""Parquet shards, laid out as Hugging Face's `datasets` stores an image dataset."""
