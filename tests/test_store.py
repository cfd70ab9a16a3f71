"""What goes into a run file comes out again, and damage is noticed."""

from dataclasses import dataclass

import numpy as np
import pytest

from hmwave import store
from hmwave.errors import InputError


@dataclass(frozen=True)
class Box:
    content: object
    spare: object = None


KINDS = {"box": Box}


def saved(path, value):
    store.commit(path, {"a": store.to_tree(value, KINDS)})


def loaded(path, kinds=KINDS):
    with store.opened(path) as file:
        return store.from_tree(store.read(file["a"]), kinds)


@pytest.mark.parametrize(
    "content", [None, True, -3, 1e-300, "", "é <b>", (), tuple(range(12)), (Box(None, 1), None)]
)
def test_plain_values_come_back_equal(tmp_path, content):
    saved(tmp_path / "x.h5", Box(content))
    assert loaded(tmp_path / "x.h5") == Box(content)


@pytest.mark.parametrize(
    "array", [np.empty((0, 3)), np.array([np.nan, np.inf]), np.array([["a", "é"], ["", "/"]])]
)
def test_arrays_come_back_equal_and_shared_ones_stay_shared(tmp_path, array):
    saved(tmp_path / "x.h5", Box(array, Box(array)))
    store.commit(tmp_path / "x.h5", {"b": {"other": 1}})
    box = loaded(tmp_path / "x.h5")
    np.testing.assert_array_equal(box.content, array)
    assert box.content is box.spare.content or array.dtype.kind == "U"


def test_text_that_hdf5_cannot_hold_is_kept_readable(tmp_path):
    saved(tmp_path / "x.h5", Box("a\0b\udce9"))
    assert loaded(tmp_path / "x.h5").content == "ab\\udce9"


def test_an_unknown_kind_is_a_message_and_builds_nothing(tmp_path):
    saved(tmp_path / "x.h5", Box(1))
    with pytest.raises(InputError, match="from another hmwave"):
        loaded(tmp_path / "x.h5", {})


def test_a_flipped_bit_in_an_array_is_noticed(tmp_path):
    saved(path := tmp_path / "x.h5", Box(values := np.arange(1.0, 500)))
    image = bytearray(path.read_bytes())
    image[image.index(values.tobytes()) + 99] ^= 1
    path.write_bytes(image)
    with pytest.raises(InputError, match="damaged"):
        loaded(path)
