"""Saving and restoring, under crashes, damage and a full disk."""

import errno
import os

import numpy as np
import pytest

from bmarl_tf import UserError
from bmarl_tf.storage.checkpoints import Checkpoints


def save(checkpoints, episode, capacity=20):
    segment = (checkpoints.number, episode)
    new = iter([(segment, {"numbers": np.arange(*segment)})])
    checkpoints.save(
        episode, {"episode": np.array(episode), "format": np.array(3)}, episode - capacity, new
    )


def restored(path):
    found = {}

    def take(state, segments):
        numbers = np.concatenate([arrays["numbers"] for _, arrays in segments])
        found.update(episode=int(state["episode"]), numbers=numbers.tolist())

    Checkpoints(path).restore(take)
    assert found["numbers"][-20:] == list(range(found["episode"]))[-20:]
    return found["episode"]


@pytest.fixture
def checkpoints(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for episode in (10, 20, 30, 40):
        save(checkpoints, episode)
    return checkpoints


def test_two_checkpoints_and_only_their_replay_are_kept(checkpoints):
    assert checkpoints.numbers() == [40, 30]
    assert len(list(checkpoints.path.glob("rows-*"))) == 3
    assert restored(checkpoints.path) == 40


@pytest.mark.parametrize("name", ["state-000000040.npz", "rows-000000030-000000040.npz"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "missing"])
def test_damage_falls_back_on_the_checkpoint_before(checkpoints, name, damage, caplog):
    path = checkpoints.path / name
    data = bytearray(path.read_bytes())
    data[data.index(b"\n", data.index(b"NUMPY")) + 1] ^= 1
    path.write_bytes(data if damage == "flipped" else data[:100])
    if damage == "missing":
        path.unlink()
    assert restored(checkpoints.path) == 30
    assert name in caplog.text or not path.exists()


def test_with_nothing_whole_it_refuses_and_deletes_nothing(checkpoints):
    (checkpoints.path / "rows-000000020-000000030.npz").write_bytes(b"")
    before = sorted(checkpoints.path.iterdir())
    with pytest.raises(UserError, match=r"rows-000000020-000000030\.npz is damaged"):
        restored(checkpoints.path)
    assert sorted(checkpoints.path.iterdir()) == before


@pytest.mark.parametrize("files_that_fit", [0, 1])
def test_a_full_disk_loses_nothing(checkpoints, monkeypatch, files_that_fit):
    room = iter(range(files_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*50\.npz"):
        patch.setattr(os, "fsync", fsync)
        save(checkpoints, 50)
    assert restored(checkpoints.path) == 40
    save(checkpoints, 50)
    assert restored(checkpoints.path) == 50


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(tmp_path / "state-000000010.npz", segments=np.array([Trap()], object))
    with pytest.raises(UserError, match="damaged"):
        Checkpoints(tmp_path).state()
    assert not (tmp_path / "sprung").exists()
