"""No source file imports itself through others, not even inside a function."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_source_files_form_an_import_cycle():
    graph = grimp.build_graph("beam_pipeline", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
    assert "beam_pipeline.imaging.baseline" in imports["beam_pipeline.imaging.decode"]  # It is inside a function.
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(f"Each of these imports the next: {', '.join(reversed(error.args[1]))}")
