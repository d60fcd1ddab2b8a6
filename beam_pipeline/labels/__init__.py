"""Finds which source gives the labels, and numbers them. `labelling` is the entry point.

Every source of labels makes proposals (`gather`). `plausibility` rates the evidence for each, and `choice` takes one or
refuses. `numbering` turns its labels into class indexes, and `other_splits` fits those to the dataset's table.
"""
