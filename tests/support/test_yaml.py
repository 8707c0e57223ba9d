"""The farm's YAML, held to ruamel.yaml, which is another implementation of YAML 1.2."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from farm.support.documents import Document
from farm.support.yaml12 import to_yaml
from harness import ROOT

pytestmark = pytest.mark.quick

WORDS = [
    *("1e-5", "1.E3", "-.5", "1_000", "010", "0x1F", "0o17", "0b11", "+3", "-.inf", ".nan", "~"),
    *("no", "on", "True", "null", "1:30", "3.10", "1e", "inf", "0x", "tensor<?xf32>", "a://b?c=1"),
]


def read(folder, text):
    (folder / "d.yaml").write_bytes(text.encode())
    return Document(folder / "d.yaml").data


@pytest.mark.parametrize("word", WORDS)
def test_a_word_means_what_yaml_1_2_says(tmp_path, word):
    text = f"{{plain: {word}, quoted: '{word}'}}"
    assert repr(read(tmp_path, text)) == repr(YAML(typ="safe", pure=True).load(text))


def test_the_shipped_files_read_the_same():
    for path in [*ROOT.glob("suites/*.yaml"), *ROOT.glob("configs/*.yaml")]:
        assert Document(path).data == YAML(typ="safe", pure=True).load(path)


SCALARS = st.sampled_from(WORDS) | st.text() | st.text("a #:\n\t\x85") | st.integers() | st.floats()


@given(st.lists(SCALARS | st.lists(SCALARS)))
def test_what_is_written_reads_back(tmp_path_factory, values):
    written = {"values": values}
    assert repr(read(tmp_path_factory.getbasetemp(), to_yaml(written))) == repr(written)
