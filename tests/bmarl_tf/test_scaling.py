import numpy as np
import pytest

from bmarl_tf.ops.value_scaler import ValueScaler


@pytest.mark.parametrize("steps", [1, 3, 400])
def test_scaled_rewards_give_true_values_however_soon_an_episode_terminates(steps):
    scaler = ValueScaler(np.zeros(1, int), gamma=0.9)
    scaler.observe(np.zeros(3, int), np.array([500.0, 100, -40]), np.array([False, False, True]))
    discount = np.append(np.full(steps - 1, 0.9), 0)[:, None]
    scaled = 0.9 ** np.arange(steps) @ scaler.reward(np.full((steps, 1), 70), discount)
    value = scaler.offset + scaler.deviation * scaled
    np.testing.assert_allclose(value, 70 * (1 - 0.9**steps) / 0.1, rtol=1e-4)
