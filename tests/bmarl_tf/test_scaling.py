import numpy as np
import pytest

from bmarl_tf.envs.team import Team
from bmarl_tf.models.scaling import ValueScaler
from bmarl_tf.models.sharing import Sharing

TEAM = Team.plain(("a_0",), ("a",), (1,), (2,), 1)


@pytest.mark.parametrize("steps", [1, 3, 400])
def test_scaled_rewards_give_true_values_however_soon_an_episode_terminates(steps):
    scaler = ValueScaler(Sharing(TEAM, False), gamma=0.9)
    seen = np.array([[500, 0], [100, 0], [-40, 1.0]])
    scaler.add(seen[None, :, None], np.ones((1, 3, 1), bool))
    discount = np.append(np.full(steps - 1, 0.9), 0).astype(np.float32)[None]
    scaled = scaler.reward(np.full((1, steps), 70, np.float32), discount).numpy()
    value = scaler.value(np.float32(scaled @ 0.9 ** np.arange(steps))[None, None])
    np.testing.assert_allclose(value, 70 * (1 - 0.9**steps) / 0.1, rtol=1e-4)
