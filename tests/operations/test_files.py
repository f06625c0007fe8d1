import os
import stat

import pytest

from apps.core.files import durable_file


def test_content_is_synced_before_the_name_appears_and_the_folder_after(tmp_path, monkeypatch):
    path, synced, fsync = tmp_path / "file", [], os.fsync

    def watched(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))
        fsync(descriptor)

    monkeypatch.setattr("os.fsync", watched)
    with durable_file(path) as file:
        file.write(b"first")
    assert synced == [(False, False), (True, True)]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_file_changes_only_when_replaced_in_full_and_no_draft_stays(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"first")
    with pytest.raises(FileExistsError), durable_file(path) as file:
        file.write(b"second")
    with pytest.raises(ZeroDivisionError), durable_file(path, replace=True) as file:
        file.write(b"half" * (1 // 0))
    assert path.read_bytes() == b"first"
    with durable_file(path, replace=True) as file:
        file.write(b"third")
    assert {found.name: found.read_bytes() for found in tmp_path.iterdir()} == {"file": b"third"}
