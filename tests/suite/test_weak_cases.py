"""Cases that say less than they seem to."""

import pytest

from farm.suite.loader import load_suite
from farm.support.exits import Mistake
from harness import DOUBLE

PAIR = """func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  return %x, %x : tensor<f32>, tensor<f32>
}"""


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        ({}, ("n",)),
        ({"description": "${n}", "tags": ["t${n}"]}, ("n",)),
        ({"flags": {"iree": ["--level=${n}"]}}, ()),
        ({"inputs": ["3xi32=${n}"]}, ()),
        ({"source": None, "file": "program.mlir"}, ()),
        ({"matrix": {"seed": [1, 2]}, "inputs": ["3xi32=random"]}, ()),
        ({"matrix": {"dtype": ["f16"]}, "inputs": ["3xi32=random"]}, ("dtype",)),
    ],
)
@pytest.mark.quick
def test_a_parameter_that_changes_nothing_is_found(project, keys, idle):
    project.write("suites/program.mlir", "${n}")
    suite = project.suite(DOUBLE | {"name": "c", "matrix": {"n": [1, 2]}} | keys)
    assert {case.idle_params for case in load_suite(suite)} == {idle}


def test_it_is_pointed_out_and_blocks_nothing(project):
    project.suite(DOUBLE | {"name": "c", "matrix": {"dtype": ["f16"]}})
    checked, run = project.farm("check"), project.run()
    assert (checked.code, run.code) == (0, 0) and "parameter `dtype`" in checked.out
    assert run.only["weak"] == ["the parameter `dtype` changes nothing"]
    assert "1 job passed a weak test" in run.out


def test_a_list_of_tolerances_is_for_as_many_outputs(project):
    pair = DOUBLE | {"source": PAIR, "inputs": ["f32=1"], "reference": {"outputs": ["f32=1.5"] * 2}}
    loose = {"atol": 1}
    project.suite(
        pair | {"name": "all", "tolerance": loose},
        pair | {"name": "first", "tolerance": [loose]},
        pair | {"name": "each", "tolerance": [loose, "exact"]},
    )
    run = project.run()
    assert (run["all"]["status"], run["first"]["status"]) == ("pass", "broken")
    assert run["each"]["signature"] == "output 1: wrong value"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tolerance": "exakt"}, "must be `exact`"),
        ({"tolerance": {"exact": True, "ulp": 1}}, "takes no other key"),
        ({"inputs": ["@x.npz"]}, "is an archive"),
        ({"inputs": ["99999x99999x9xf32=@x.npy"]}, "past the limit of 16 GiB"),
        ({"inputs": ["0x99999999999999999999xf32=0"]}, "past the limit of 16 GiB"),
        ({"source": "${n}" * 2000, "matrix": {"n": ["x" * 1_000_000]}}, "1 GiB of text"),
    ],
)
@pytest.mark.quick
def test_what_cannot_be_meant_is_refused(project, keys, words):
    with pytest.raises(Mistake, match=words):
        load_suite(project.suite(DOUBLE | {"name": "c"} | keys))
