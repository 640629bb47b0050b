from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cb_models.inference import trees


class Pair(NamedTuple):
    x: np.ndarray
    count: int


@dataclass
class Data:
    pair: Pair
    scales: dict
    name: str = field(default="", compare=False)


def data(x, count=3, scale=0.5, name="first"):
    return (Data(Pair(np.array(x), count), {"a": scale, "b": None}, name),)


def test_other_numbers_share_a_skeleton_and_other_constants_do_not():
    leaves, skeleton = trees.split(data([1.0, 2.0]))
    np.testing.assert_equal(leaves, [[1.0, 2.0], 0.5])
    compiled = {skeleton}
    assert trees.split(data([7.0, 8.0], scale=2.0, name="second"))[1] in compiled
    assert trees.split(data([1.0, 2.0], count=4))[1] not in compiled


def test_each_array_is_converted_in_its_own_place():
    (doubled,) = trees.convert(data([1.0, 2.0]), lambda x: (2 * x).tolist())
    assert doubled == Data(Pair([2.0, 4.0], 3), {"a": 1.0, "b": None})
