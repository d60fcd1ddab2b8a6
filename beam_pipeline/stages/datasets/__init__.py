"""The stages for a whole dataset. Each does for every split what the stage of that name does for one.

A stage's jobs are those of all splits, so the workers stay busy until the last is done. The files here add what the
splits share: a version, the listing of an input, and the class table.
"""
