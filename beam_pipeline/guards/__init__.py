"""The checks that can refuse a build because of what it would do to the dataset.

JoinLabels calls those that need only a plan, so that a refusal comes before any image is converted. Publish calls
those that need the finished files, and repeats any whose answer another build can change meanwhile. `changes` compares
two versions, so `rebuild` calls it just before it moves the pointer.

`classes` also chooses the table that it guards. Faults in the input itself are refused where that is read.
"""
