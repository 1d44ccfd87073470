from bmarl_tf.callbacks.progress import Pace
from launch.progress import SweepProgress


def test_compiling_does_not_enter_the_time_left():
    pace = Pace()
    estimates = [pace.seconds_each(i + 60 * (i > 5), 10 * i) for i in range(1, 21)]
    assert set(estimates[:10]) == {None}
    assert abs(estimates[-1] - 0.1) < 1e-9


def test_a_sweep_gives_no_time_left_while_it_is_mostly_compiling(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: now)
    now = 0
    progress = SweepProgress({"a": (0, 1000), "b": (0, 1000)})
    now = 20
    progress.advance("a", 10)
    now = 40
    progress.advance("a", 500)
    assert capsys.readouterr().out.splitlines() == [
        "0/2 runs, 0% done",
        "0/2 runs, 25% done, 02:00 left",
    ]


def test_a_sweep_resumed_near_its_end_gives_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: now)
    now = 0
    progress = SweepProgress({"a": (1000, 1000), "b": (800, 1000)})
    now = 30
    progress.advance("b", 900)
    assert capsys.readouterr().out.endswith("95% done, 00:30 left\n")
