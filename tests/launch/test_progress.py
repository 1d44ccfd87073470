from launch.progress import Pace


def test_compiling_does_not_enter_the_time_left():
    pace = Pace()
    estimates = [pace.seconds_per_episode(i + 60 * (i > 5), 10 * i) for i in range(1, 21)]
    assert set(estimates[:10]) == {None}
    assert abs(estimates[-1] - 0.1) < 1e-9
