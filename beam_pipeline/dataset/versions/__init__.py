"""`rebuild`: versions side by side under a root, and a pointer that only a later run moves.

A version is a folder with all splits of a dataset in it, or with one. The pointer, `LATEST` or `LATEST.<split>`, names
the current one. The ledger is a file in which a run records a hold on the versions that it uses, and a mark on those
that it is pruning.

Runs overlap, and stores offer only compare-and-swap on one file. Three rules keep the pointer on a whole version:

1. A published version is never written to again. A repair takes a new name.
2. A run holds its version in the ledger before it looks at it. A pruner marks a version there before it deletes it.
   The ledger never has a hold and a mark on the same version.
3. A run moves the pointer only to a version that it holds and has just found whole. A pruner deletes only what it
   has marked, and has then taken out of the pointer.
"""
