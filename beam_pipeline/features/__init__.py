"""What an example has beside its image and label: bounding boxes, and the columns of --keep-columns."""
