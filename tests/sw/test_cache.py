import os

import pytest

from sw import cache


@pytest.fixture
def double(tmp_path, monkeypatch):
    """A tool that doubles a file; it returns its result, and whether it really ran."""
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    source, result = tmp_path / "source", tmp_path / "result"

    def run(content, settings=1):
        ran = []
        source.write_bytes(content)
        os.utime(source, (0, 0))
        result.unlink(missing_ok=True)
        cache.reusing(
            settings, [source], [result], lambda: ran.append(result.write_bytes(2 * content))
        )
        return result.read_bytes(), bool(ran)

    return run


def test_only_the_same_content_and_settings_are_reused(double, monkeypatch):
    assert [double(b"a"), double(b"a"), double(b"b")] == [
        (b"aa", True),
        (b"aa", False),
        (b"bb", True),
    ]
    assert double(b"a", settings=2)[1]
    monkeypatch.setenv(cache.VARIABLE, "OFF")
    assert double(b"a")[1]


def test_damage_at_any_byte_never_gives_a_wrong_result(double, tmp_path):
    double(b"content")
    (entry,) = (tmp_path / "cache" / "results").iterdir()
    whole = entry.read_bytes()
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :],
        ):
            entry.write_bytes(damaged)
            assert double(b"content")[0] == b"contentcontent"


def test_a_cache_that_cannot_be_written_only_costs_time(double, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert double(b"a") == double(b"a") == (b"aa", True)


def test_the_longest_unused_entries_go_and_other_files_stay(double, tmp_path, monkeypatch):
    double(b"a")
    (old,) = (folder := tmp_path / "cache" / "results").iterdir()
    (folder / "mine.zip").write_bytes(bytes(1000))
    os.utime(old, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", old.stat().st_size)
    double(b"b")
    assert not double(b"b")[1] and not old.exists() and (folder / "mine.zip").exists()
