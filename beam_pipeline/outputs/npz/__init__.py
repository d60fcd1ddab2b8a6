"""`--write npz`: the tensors and the labels in one NumPy archive."""
