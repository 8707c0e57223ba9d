"""Config files."""

import pytest

from farm.config import load_config
from farm.support.exits import Mistake

pytestmark = pytest.mark.quick


def test_config_files_extend_profiles_and_each_other(project):
    project.write("ci/base.yaml", "extends: gate\ncache: {dir: store}\nlimits: {timeout: 5}")
    config = load_config(
        file=project.write("mine.yaml", "extends: ci/base.yaml\nlimits: {memory: 1GiB}")
    )
    assert (config.profile, config.retries) == ("gate", 1)
    assert (config.limits.timeout, config.limits.memory) == (5, 1 << 30)
    assert config.cache.dir == project.path / "ci/store"


def test_mistakes_in_a_config(project):
    with pytest.raises(Mistake) as caught:
        load_config(file=project.write("c.yaml", "retrys: 1\nlimits:\n  timeuot: 5\n  log: lots\n"))
    found = [line.rpartition("c.yaml:")[2] for line in caught.value.args]
    assert found[:2] == [
        "1: retrys: unknown key; did you mean `retries`?",
        "3: limits.timeuot: unknown key; did you mean `timeout`?",
    ]
    assert found[2].startswith("4: limits.log: ")


def test_a_config_cannot_name_a_tool_in_vain(project):
    text = "toolchains:\n  mine:\n    tools:\n      iree_compile: a\n      mlir: b\n      my-opt: c"
    with pytest.raises(Mistake) as caught:
        load_config(file=project.write("c.yaml", text))
    misspelt, built_in = (line.rpartition("c.yaml:")[2] for line in caught.value.args)
    assert misspelt.startswith("4: ") and "did you mean `iree-compile`?" in misspelt
    assert built_in.startswith("5: ") and "built in" in built_in
