"""Pictures with a CSV file, and pictures with masks."""

import shutil

import numpy as np
import pytest
from PIL import Image

from sw.data import open_dataset
from sw.data.samples import IGNORED, load_mask, load_pixels
from sw.errors import InputError
from sw.training.augment import augmented
from tests.conftest import data_set


def lay_out(folder, tables, *pictures):
    for number, name in enumerate(pictures):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 3), number).save(folder / name)
    for name, text in tables.items():
        (folder / name).write_bytes(text.encode())
    return folder


def listed(samples):
    return [(sample.content.name, sample.label) for sample in samples]


@pytest.mark.parametrize("text", ["", "id,label\n", "picture,species\na,cat\nb,dog\n"])
def test_folders_of_splits_never_stand_in_for_an_unread_table(text, tmp_path):
    lay_out(tmp_path, {"train.csv": text}, "train_images/a.png", "test_images/b.png")
    with pytest.raises(InputError, match=r"train\.csv labels no picture"):
        open_dataset(tmp_path)


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    lay_out(tmp_path, {"labels.csv": "id,label\na,caf\xe9\nb,cafe\u0301\n"}, "a.png", "b.png")
    assert open_dataset(tmp_path).classes == ["caf\xe9"]


def test_kaggles_gtsrb_keeps_its_split_and_its_tracks(tmp_path):
    train = [f"Train/{c}/{c:05}_00000_{n:05}.png" for c in (2, 10) for n in range(2)]
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n"
    tables = {
        "Train.csv": header + "".join(f"3,3,0,0,3,3,{p.split('/')[1]},{p}\n" for p in train),
        "Test.csv": header + "3,3,0,0,3,3,10,Test/00000.png\n",
        "Meta.csv": "Path,ClassId,ShapeId\nMeta/2.png,2,1\n",
    }
    dataset = open_dataset(lay_out(tmp_path, tables, *train, "Test/00000.png", "Meta/2.png"))
    assert len(dataset.classes) == 11 and listed(dataset.test) == [("00000.png", 10)]
    assert sorted(sample.label for sample in dataset.train) == [2, 2, 10, 10]
    assert len({sample.track for sample in dataset.train}) == 2


@pytest.mark.parametrize(
    "text",
    [
        "file_name,width,category\na.png,3,cat\nb.png,3,dog\nb.png,3,dog\n",
        "\ufeffFile Name;Label\r\n\r\n B.PNG ; dog\r\nimages\\a.png;cat;\r\n;\r\n",
        "sep=;\nid;label\na;cat\nb;dog\n",
        'My pets, by kind\n\n"id","label"\na,cat\nb,dog\n',
        'label\timage\r"cat"\t"./images/a"\rdog\tb',
    ],
)
def test_a_table_may_be_saved_in_many_ways(tmp_path, text):
    dataset = open_dataset(lay_out(tmp_path, {"Labels.CSV": text}, "images/a.png", "images/b.png"))
    assert listed(dataset.train) == [("a.png", "cat"), ("b.png", "dog")] and dataset.test is None


def test_splits_may_use_the_same_names(tmp_path):
    tables = {"train.csv": "file,label\n1.png,cat\n", "test.csv": "file,label\n1.png,dog\n"}
    dataset = open_dataset(lay_out(tmp_path, tables, "train_images/1.png", "test_images/1.png"))
    assert dataset.test[0].content.parent.name == "test_images"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("c.png,cat", "line 2: 'c.png' is no picture"),
        ("../a.png,cat", "is no picture"),
        ("a.png,", "line 2: 'a.png' needs one label"),
        ("a.png,cat\na.png,dog", "line 3: 'a.png' needs one label"),
        ("b.png,cat", "may be .* or "),
        ("a.png,cat\nx/b.png,Cat", "letter case"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(
            lay_out(
                tmp_path, {"labels.csv": f"file,label\n{rows}"}, "x/a.png", "x/b.png", "y/b.png"
            )
        )


@pytest.mark.parametrize("text", ["file,label\nred/1.png,0\n", "id,class\n9,x\n", "a,b\n1,2\n"])
def test_a_table_among_class_folders_changes_nothing(colours, text):
    plain = open_dataset(colours)
    (colours / "predictions.csv").write_text(text)
    assert open_dataset(colours) == plain


def test_one_that_contradicts_them_needs_a_clear_name(colours):
    (table := colours / "notes.csv").write_text("file,label\nred/1.png,a\nred/2.png,b\n")
    with pytest.raises(InputError, match="otherwise than their folders"):
        open_dataset(colours)
    table.rename(colours / "labels.csv")
    assert open_dataset(colours).classes == ["a", "b"]


def test_vocs_lists_give_the_split_and_its_palette_is_not_read(patches):
    (lists := patches / "ImageSets" / "Segmentation").mkdir(parents=True)
    (lists / "val.txt").write_bytes(b"3\r\n\r\n 7 \r\n")
    dataset = open_dataset(patches)
    assert (dataset.classes, len(dataset.train), len(dataset.test)) == (
        ["red", "green", "blue"],
        38,
        2,
    )
    assert set(load_mask(dataset.test[0], 3).ravel()) == {0, 1, 2, IGNORED}
    with pytest.raises(InputError, match="has the value 2, but there are 1 classes"):
        load_mask(dataset.test[0], 1)


def test_masks_that_do_not_suit_their_pictures_are_refused(patches):
    sample = open_dataset(patches).train[0]
    shutil.copy(sample.content, sample.mask)
    with pytest.raises(InputError, match="class numbers, not colours"):
        load_mask(sample, 3)
    Image.new("L", (32, 48)).save(sample.mask)
    with pytest.raises(InputError, match=r"has \(32, 48\) pixels, but its mask \(48, 32\)"):
        load_pixels([sample], (3, 8, 8))
    sample.content.unlink()
    with pytest.raises(InputError, match="has no picture of its name"):
        open_dataset(patches)


@pytest.mark.parametrize("kind", ["mirror", "rotate", "shift", "warp", "zoom"])
def test_a_mask_moves_with_its_picture(kind):
    rng = np.random.default_rng(0)
    masks = rng.integers(0, 3, (8, 4, 4), np.uint8).repeat(16, 1).repeat(16, 2)
    pixels, moved = augmented(100 * masks[:, None], masks, [kind], rng)
    assert not np.array_equal(moved, masks) and set(moved.ravel()) <= {0, 1, 2, IGNORED}
    assert (np.rint(pixels[:, 0] / 100) == moved)[moved != IGNORED].mean() > 0.97


def test_camvid_has_11_classes_and_its_own_validation_pictures():
    dataset = open_dataset(data_set("camvid"))
    parts = dataset.classes, dataset.train, dataset.validation, dataset.test
    assert [*map(len, parts)] == [11, 367, 101, 233]
