from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from sw.data import open_dataset
from sw.errors import InputError
from sw.inputs import encode_samples
from sw.model import load_model
from sw.pictures import Reading, decode
from sw.recipe import load_recipe
from sw.training.run import train

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
DEEP, GREY = PIXELS.astype(np.uint16) * 257, PIXELS[..., :1].repeat(3, 2)


def pillow(array, kind, **options):
    Image.fromarray(array).save(file := BytesIO(), kind, **options)
    return file.getvalue()


def tiff(array, **options):
    tifffile.imwrite(file := BytesIO(), array, **options)
    return file.getvalue()


def with_alpha(array):
    return np.dstack([array, np.full(array.shape[:2], np.iinfo(array.dtype).max, array.dtype)])


def read(content, channels=3, size=(4, 6), **reading):
    return decode(content, (channels, *size), "x", Reading(**reading)).transpose(1, 2, 0)


COLOURED = {
    **{kind: pillow(PIXELS, kind) for kind in ("png", "ppm", "bmp", "tiff")},
    "alpha tiff": pillow(with_alpha(PIXELS), "tiff", compression="tiff_lzw"),
    "planar tiff": tiff(PIXELS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "deep tiff": tiff(DEEP, compression="lzw", byteorder=">"),
    "deep png": imagecodecs.png_encode(DEEP),
    "deep alpha png": imagecodecs.png_encode(with_alpha(DEEP)),
    "deep ppm": b"P6 6 4 65535\n" + DEEP.astype(">u2").tobytes(),
}
GREYS = {
    "alpha png": pillow(with_alpha(GREY[..., 0]), "png"),
    **{f"deep {kind}": pillow(DEEP[..., 0], kind) for kind in ("png", "ppm", "tiff")},
}


@pytest.mark.parametrize("name", COLOURED)
def test_every_form_of_a_picture_gives_its_pixels(name):
    assert np.array_equal(read(COLOURED[name]), PIXELS)
    assert np.array_equal(read(COLOURED[name], 1), read(COLOURED["png"], 1))


@pytest.mark.parametrize("name", GREYS)
def test_so_does_a_grey_one(name):
    assert np.array_equal(read(GREYS[name]), GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_pictures_turn_as_pillow_turns_plain_ones(orientation):
    exif, size = Image.Exif(), (4, 6) if orientation < 5 else (6, 4)
    exif[ExifTags.Base.Orientation] = orientation
    wanted = read(pillow(PIXELS, "png", exif=exif), size=size)
    turned = tiff(DEEP, extratags=[("Orientation", "H", 1, orientation)])
    assert np.array_equal(read(turned, size=size), wanted)
    assert np.array_equal(read(pillow(DEEP[..., 0], "png", exif=exif), 1, size), wanted[..., :1])
    assert np.array_equal(wanted, PIXELS) == (orientation == 1)


def test_bands_are_chosen_from_1_and_never_guessed():
    content = tiff(
        np.dstack([PIXELS, PIXELS // 2]), photometric="minisblack", planarconfig="contig"
    )
    assert np.array_equal(read(content, 2, bands=[3, 1]), PIXELS[..., [2, 0]])
    with pytest.raises(InputError, match=r"has 6 bands; .* picture\.bands"):
        read(content)
    with pytest.raises(InputError, match="no band 7"):
        read(content, 1, bands=[7])


def test_a_crop_is_the_centre_of_a_larger_resize():
    assert np.array_equal(read(COLOURED["png"], size=(2, 3), crop=0.5), PIXELS[1:3, 1:4])


@pytest.mark.parametrize("name", ["png", "deep png", "deep tiff", "planar tiff"])
def test_a_file_cut_short_is_refused(name):
    for length in (6, 30, len(COLOURED[name]) - 40):
        with pytest.raises(InputError, match=r"^x "):
            read(COLOURED[name][:length])


def test_a_model_stores_its_bands_and_one_scale_for_all_pictures(tiny_recipe, colours, tmp_path):
    for path in list(colours.glob("*/*.png")):
        sensor = np.asarray(Image.open(path)).astype(np.uint16) * 10
        content = tiff(
            np.dstack([sensor, 0 * sensor]), photometric="minisblack", planarconfig="contig"
        )
        path.rename(path.with_suffix(".tif")).write_bytes(content)
    settings = ["picture.bands=[3, 2, 1, 6]", "picture.channels=4"]
    train(load_recipe(tiny_recipe, settings), colours, tmp_path / "run")
    model = load_model(tmp_path / "run" / "model.yaml")
    assert (model.reading.bands, model.reading.white) == ([3, 2, 1, 6], 2290)
    assert model.provenance["validation_accuracy"] == 1
    blue = encode_samples(model, open_dataset(colours).train[:30]).mean((0, 2, 3)) + 128
    assert blue == pytest.approx(np.array([1795, 895, 895, 0]) * 255 / 2290, abs=2)
