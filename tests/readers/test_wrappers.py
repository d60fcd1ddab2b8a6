"""A wrapper around a dataset keeps its own `__getitem__`, though the dataset can give whole batches."""

from beam_pipeline import readers
from tests.support import files, make


class Relabelled:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __getitem__(self, index):
        image, label = self.inner[index]
        return image, label + 100


def labels_of_a_batch(dataset):
    """As PyTorch's `DataLoader` fetches one."""
    in_one_call = hasattr(dataset, "__getitems__") and dataset.__getitems__
    return [label for _, label in (in_one_call([0]) if in_one_call else [dataset[0]])]


def test_a_wrapper_that_forwards_attributes_is_not_passed_over(tmp_path):
    files.put(tmp_path / "a.jpg", make.jpeg())
    dataset = readers.ListDataset(tmp_path, files.put(tmp_path / "list.txt", "a.jpg 3\n"))
    assert dataset.__getitems__ and labels_of_a_batch(dataset) == [3]
    assert labels_of_a_batch(Relabelled(dataset)) == [103]
