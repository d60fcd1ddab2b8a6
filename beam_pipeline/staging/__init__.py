"""From the elements that `WriteExamples` gets to files in the work folder, which the graph then takes as its input.

Each worker checks its elements (`elements.py`) and writes them to packs, in any order (`packs.py`). One worker then
lists all packs in the order of the names (`listing.py`), so that nothing later depends on how they were cut.
"""
