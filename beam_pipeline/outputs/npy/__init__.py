"""`--write npy`: the tensors and the labels as two NumPy files, which can be memory-mapped."""
