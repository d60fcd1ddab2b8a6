"""The Python names that the manual shows exist."""

import pkgutil
import re
import subprocess
import sys

import pytest

from tests.support.servers import REPOSITORY

MODULES = {
    "beam_pipeline": "beam_pipeline",
    "readers": "beam_pipeline.readers",
    "tf_data": "beam_pipeline.readers.tf_data",
}


def names_in_the_manual():
    """Each dotted name on any page, and each name in the first column of the API's table."""
    text = "\n".join(page.read_text() for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")))
    dotted = re.findall(rf"(?<![\w./])({'|'.join(MODULES)})((?:\.\w+)+)", text)
    table = text.partition("| Name | What it is |\n")[2].partition("\n\n")[0]
    listed = [name for row in table.splitlines() for name in re.findall(r"`(\w+)", row.split("|")[1])]
    assert dotted and listed
    return sorted({MODULES[module] + rest for module, rest in dotted} | {f"beam_pipeline.{name}" for name in listed})


@pytest.mark.parametrize("name", names_in_the_manual())
def test_a_name_in_the_manual_exists(name):
    pkgutil.resolve_name(name)


def test_beam_is_imported_only_for_a_transform():
    script = "import sys, beam_pipeline; assert 'apache_beam' not in sys.modules; beam_pipeline.WriteExamples"
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, check=True)
