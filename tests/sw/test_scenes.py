import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sw.errors import InputError
from sw.scenes import Box, Cut


@given(st.integers(1, 60), st.integers(1, 60), st.data())
def test_tiles_of_one_size_cover_the_picture_and_stay_inside(width, height, data):
    tile = data.draw(st.integers(1, width)), data.draw(st.integers(1, height))
    boxes, seen = [*Cut(tile=tile).boxes(width, height, 1, "")], np.zeros((height, width), int)
    for box in boxes:
        part = seen[box.top : box.top + box.height, box.left : box.left + box.width]
        assert part.shape == tile[::-1]
        part += 1
    assert seen.all() and len(boxes) == -(-width // tile[0]) * -(-height // tile[1])


def test_the_center_has_the_networks_shape():
    assert [*Cut("center").boxes(100, 40, 2, "")] == [Box(10, 0, 80, 40)]
    assert [*Cut("center").boxes(30, 41, 1, "")] == [Box(0, 5, 30, 30)]


@pytest.mark.parametrize("crop", ["1,2,30,40", " 1, 2, 30, 40 ", "1 2 30 40", "1;2;30X40"])
def test_a_crop_as_people_type_it(crop):
    assert Cut.parse(crop, "8X6") == Cut(Box(1, 2, 30, 40), (8, 6))


@pytest.mark.parametrize(
    ("crop", "tile", "cause"),
    [
        ("1,2,3", None, "--crop takes"), ("", None, "--crop takes"),
        ("0,0,0,5", None, "--crop takes"),
        ("-1,0,5,5", None, "--crop takes"),
        (None, "0", "--tile takes"), (None, "1.5", "--tile takes"),
        ("1990,0,20,20", None, "reaches outside"), ("0,0,20,20", "21", "does not fit"),
        (None, "1", "more than 1,000,000 tiles"),
    ],
)  # fmt: skip
def test_bad_cuts_are_named(crop, tile, cause):
    with pytest.raises(InputError, match=cause):
        Cut.parse(crop, tile).boxes(2000, 1000, 1, "scene.png")
