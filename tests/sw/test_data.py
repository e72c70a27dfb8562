from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from sw.data import open_dataset
from sw.data.samples import load_labels
from sw.errors import InputError
from sw.metrics import confusion, metrics_of
from sw.pictures import decode


def png(array):
    Image.fromarray(array).save(file := BytesIO(), "png")
    return file.getvalue()


def test_stray_files_and_letter_case_change_nothing(colours):
    for stray in (".DS_Store", "notes.txt", "red/Thumbs.db", "red/._1.png", "red/about.pdf"):
        (colours / stray).write_text("x")
    (colours / "empty").mkdir()
    dataset = open_dataset(colours)
    assert (dataset.classes, len(dataset.train), dataset.test) == (
        ["blue", "green", "red"],
        90,
        None,
    )
    assert set(load_labels(dataset.train[:30], ["Red", "Green", "Blue"])) == {2}
    with pytest.raises(InputError, match="'blue' is not one of"):
        load_labels(dataset.train, ["red", "green"])


def test_a_folders_own_split_is_kept(colours, tmp_path):
    colours.rename(tmp_path / "Train")
    (tmp_path / "Test").mkdir()
    (tmp_path / "Train" / "blue").rename(tmp_path / "Test" / "blue")
    dataset = open_dataset(tmp_path)
    assert (len(dataset.train), len(dataset.test)) == (60, 30)


def test_parquet_with_a_class_list_saved_on_windows(tmp_path):
    image = {"bytes": png(np.zeros((2, 2), np.uint8)), "path": ""}
    for split, labels in (("train", [1, 0]), ("test", [1])):
        table = pa.table({"image": [image] * len(labels), "label": labels})
        pq.write_table(table, tmp_path / f"{split}-00000.parquet")
    (tmp_path / "classes.txt").write_bytes(b"\xef\xbb\xbfsea \r\nland\r\n\r\n")
    dataset = open_dataset(tmp_path)
    assert [sample.label for sample in dataset.train + dataset.test] == ["land", "sea", "land"]
    (tmp_path / "classes.txt").write_text("sea\n")
    with pytest.raises(InputError, match="1 is not a known label"):
        open_dataset(tmp_path)


def test_grey_and_alpha_pictures_fill_three_channels():
    grey = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for array in (grey, np.dstack([grey] * 3 + [0 * grey + 255])):
        assert np.array_equal(decode(png(array), (3, 2, 3), "x"), [grey] * 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"text", "not a picture"), (png(np.ones((2, 2), np.uint16)), "more than 8 bits")],
    ids=["text", "16-bit"],
)
def test_a_picture_that_would_be_misread_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        decode(content, (3, 2, 2), "x")


def test_macro_averages():
    metrics = metrics_of(confusion(np.array([0, 0, 0, 2, 255]), np.array([0, 0, 2, 2, 1]), 3), True)
    expected = {
        "mean_iou": 7 / 12,
        "accuracy": 3 / 4,
        "precision": 3 / 4,
        "recall": 5 / 6,
        "f1": 11 / 15,
    }
    assert metrics == pytest.approx(expected)
