"""TFRecord files as TensorFlow defines them, for the outputs that write them and the source that reads them."""
