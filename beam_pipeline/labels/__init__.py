"""Finds which source gives the labels, and numbers them. `labelling` is the entry point.

`gather` lists every way to label the images, as candidates. `split_rows` says which images belong to the split. `rule`
takes the candidate that is certain, or refuses with a `menu`. `numbering` turns its labels into class indexes, and
`other_splits` fits those to the dataset's table. docs/labels.md states the rule for users.
"""
