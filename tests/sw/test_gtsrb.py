"""GTSRB's own layout, and validation by track."""

import shutil

import numpy as np
import pytest
from PIL import Image

from sw.data import open_dataset
from sw.data.samples import hold_out, load_labels, load_pixels
from sw.errors import InputError

HEADER = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2"


def write_list(path, rows, labelled=True):
    lines = [f"{name};9;9;1;1;8;8" + f";{label}" * labelled for name, label in rows]
    path.write_text("\n".join([HEADER + ";ClassId" * labelled, *lines]) + "\n")


@pytest.fixture
def native(tmp_path):
    """The three archives, unpacked side by side. A picture's first pixel is its class."""
    rng = np.random.default_rng(0)

    def save(folder, rows):
        folder.mkdir(parents=True)
        for name, label in rows:
            pixels = rng.integers(0, 256, (9, 9, 3), np.uint8)
            pixels[0, 0] = label
            Image.fromarray(pixels).save(folder / name)

    for label in range(3):
        folder = tmp_path / "GTSRB" / "Final_Training" / "Images" / f"{label:05}"
        rows = [(f"{track:05}_{frame:05}.ppm", label) for track in range(4) for frame in range(5)]
        save(folder, rows)
        write_list(folder / f"GT-{label:05}.csv", rows)
    folder, rows = tmp_path / "GTSRB/Final_Test/Images", [(f"{n:05}.ppm", n % 3) for n in range(7)]
    save(folder, rows)
    write_list(folder / "GT-final_test.test.csv", rows, labelled=False)
    write_list(tmp_path / "GT-final_test.csv", rows)
    return tmp_path


def test_both_splits_get_their_labels_from_the_lists(native):
    dataset = open_dataset(native)
    assert (dataset.classes, len(dataset.train), len(dataset.test)) == (["0", "1", "2"], 60, 7)
    for samples in (dataset.train, dataset.test):
        labels = load_labels(samples, ["a model's", "own", "names"])
        assert np.array_equal(labels, load_pixels(samples, (3, 9, 9))[:, 0, 0, 0])


def test_validation_never_shares_a_track_with_training(native):
    kept, held = hold_out(open_dataset(native).train, 0.05, seed=0)
    tracks = [{(s.label, s.content.name[:5]) for s in side} for side in (kept, held)]
    assert (len(held), len(tracks[1])) == (15, 3) and not tracks[0] & tracks[1]


def test_parquet_tracks_stay_together_too(gtsrb):
    kept, held = hold_out(open_dataset(gtsrb).train, 0.05, seed=0)
    tracks = [{sample.track for sample in side} for side in (kept, held)]
    assert len(tracks[0]) + len(tracks[1]) == len(tracks[0] | tracks[1]) == 1307


@pytest.mark.parametrize("separator", [";", ",", "\t"])
def test_a_list_saved_by_a_spreadsheet_reads_the_same(native, separator):
    clean, listing = open_dataset(native), native / "GT-final_test.csv"
    text = listing.read_text().upper().replace(";", " ; ").replace("\n", "\r\n;;\r\n")
    listing.unlink()
    (native / "GTSRB" / "gt-Final_Test.CSV").write_text(text.replace(";", separator), "utf-8-sig")
    assert open_dataset(native) == clean


def test_split_folders_are_still_class_folders_with_stray_lists(native, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(native / "GTSRB/Final_Training/Images", tmp_path / "own" / split)
    assert open_dataset(tmp_path / "own").classes == ["00000", "00001", "00002"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no GT-final_test.csv with their classes"),
        ("Filename;Class\n00000.ppm;0\n", "needs the columns Filename and ClassId"),
        ("Filename;ClassId\n", "lists no pictures"),
        ("Filename;ClassId\n00000.ppm;stop\n", "line 2: 'stop' is not a class's number"),
        ("Filename;ClassId\n../00000.ppm;0\n", "line 2: '../00000.ppm' is repeated or not in"),
        ("Filename;ClassId\n00000.ppm;0\n00000.ppm;1\n", "line 3: '00000.ppm' is repeated"),
    ],
)
def test_a_bad_list_names_its_fault(native, text, cause):
    listing = native / "GT-final_test.csv"
    listing.write_text(text) if text else listing.unlink()
    with pytest.raises(InputError, match=cause):
        open_dataset(native)
