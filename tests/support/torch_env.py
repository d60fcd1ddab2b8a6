"""Running Python in the environment that tests/integration/torch.mk makes."""

import os
import subprocess

from tests.support.servers import REPOSITORY

TORCH = REPOSITORY / ".tools" / "torch"


def python(*arguments, **variables):
    assert (TORCH / ".ready").exists(), "PyTorch's environment is missing. Run `make integration`."
    env = os.environ | {"PYTHONPATH": str(REPOSITORY), "HF_HOME": str(TORCH / "models"), "HF_HUB_OFFLINE": "1"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # The environment is made without bytecode, most of which is never used.
    command = [TORCH / "bin/python", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=env | variables, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout
