"""Tensors from files that hold only their elements' bytes."""

import numpy as np
import pytest

from farm_runners import tensors
from farm_runners.calls import inputs
from farm_runners.protocol.outcomes import Broken

pytestmark = pytest.mark.quick


def read(tmp_path, content, shape, dtype):
    (tmp_path / "x.bin").write_bytes(content)
    spec = {"file": str(tmp_path / "x.bin"), "shape": shape, "dtype": dtype}
    inputs.write([spec], "", str(tmp_path / "out"))
    return tensors.load(tmp_path / "out/0.npy")


@pytest.mark.parametrize(
    ("content", "shape", "dtype", "values"),
    [
        (b"\1\0\2\0\3\0\xff\xff", [2, 2], "i16", [[1, 2], [3, -1]]),
        (b"\x80\x3f", [], "bf16", 1),
        (b"\0\2", [2], "i1", [False, True]),
        (b"\x21\x0f", [3], "i4", [1, 2, -1]),
        (b"", [0], "f32", []),
    ],
)
def test_raw_bytes_take_the_stated_type(tmp_path, content, shape, dtype, values):
    array = read(tmp_path, content, shape, dtype)
    assert (tensors.dtype_name(array), array.astype(float).tolist()) == (dtype, values)


def test_a_file_of_another_size_is_refused(tmp_path):
    with pytest.raises(Broken, match="has 3 bytes, and a 2xf32 has 8"):
        read(tmp_path, b"abc", [2], "f32")


def test_a_npy_file_under_another_name_is_still_one(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    assert read(tmp_path, (tmp_path / "x.npy").read_bytes(), [2], "f32").tolist() == [1, 2]
