"""The real ResNet-18, through timm and as an ONNX file, on real images with right, shifted and devkit labels."""

import json
import sysconfig

import pytest

from tests.support import audits, files, make, steps, torch_env

pytestmark = pytest.mark.integration

# It adds the package's own environment last, for what the audit and the export need beside PyTorch.
WITH_TIMM = """
import sys
packages, folder, exported = sys.argv[1:]
sys.path.append(packages)
import timm, torch
from beam_pipeline.cli.main import main
assert main(["audit", folder, "--model", "timm/resnet18.a1_in1k", "--json"]) == 0
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
torch.onnx.export(model, torch.zeros(1, 3, 224, 224), exported, dynamo=False)
"""


@pytest.fixture(scope="module")
def labels(real_data, expected):
    """For every eleventh image: its index, its wnid, and its devkit id."""
    ids = dict(line.split()[:2] for line in (real_data / "labels/map_clsloc.txt").read_text().splitlines())
    wnids = sorted(ids)
    indexes = {row["file"]: int(row["label"]) for row in expected if row["file"].startswith("images/")}
    return {name: (index, wnids[index], ids[wnids[index]]) for name, index in list(indexes.items())[::11]}


def built(real_data, folder, listed, **options):
    archive = files.put(folder / "in.tar", make.tar({name: (real_data / name).read_bytes() for name in listed}))
    table = {"label_file": files.put(folder / "list.txt", make.label_list(listed.items())), "write": "tfrecord"}
    return steps.build(archive, folder / "out", config={"splits": {"validation": table}}, **options).folder


@pytest.fixture(scope="module")
def with_timm(real_data, labels, tmp_path_factory):
    """What timm's model made of a subset of the classes by their wnids, and that model's ONNX file."""
    folder = tmp_path_factory.mktemp("model")
    out = built(real_data, folder, {name: wnid for name, (_, wnid, _) in labels.items()})
    said = torch_env.python("-c", WITH_TIMM, sysconfig.get_path("purelib"), out, folder / "resnet18.onnx")
    return json.loads(said.splitlines()[0]), str(folder / "resnet18.onnx")


def test_a_timm_name_passes_a_subset_and_gives_its_own_indexes_for_it(with_timm, labels):
    (agreement,) = with_timm[0]["agreements"]
    assert agreement["verdict"] == "own" and agreement["shares"]["as built"] > 0.7
    assert agreement["model_indexes"] == sorted(index for index, _, _ in labels.values())


@pytest.mark.parametrize(
    ("label_of", "flags"),
    [
        (lambda index, id: index, ""),
        (lambda index, id: index + 1, "--numbering one"),
        (lambda index, id: id, "--numbering devkit --classes meta.mat"),
    ],
    ids=["right", "shifted", "devkit"],
)
def test_the_onnx_file_tells_the_numberings_apart(real_data, labels, with_timm, tmp_path, label_of, flags):
    out = built(real_data, tmp_path, {name: label_of(x, id) for name, (x, _, id) in labels.items()}, numbering="zero")
    found = audits.audit(out, model=with_timm[1], classes=str(real_data / "labels/meta.mat"))
    (agreement,) = found.agreements
    *others, best = sorted(agreement.shares.values())
    assert (agreement.flags, found.has_faults) == (flags, bool(flags)) and best > 0.7 and max(others) < 0.1
