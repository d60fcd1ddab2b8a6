"""`audit`: finds leaks, duplicates and wrong labels in a finished dataset. It changes none of the dataset's files."""
