"""TensorFlow Datasets' own layout, with TFRecord shards. `array_record` has the same with other shards."""
