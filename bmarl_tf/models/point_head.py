"""The point-estimate last layer, the posterior's plain rival."""

import keras
import numpy as np

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Team
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class PointHead:
    """Eq. 9's weights [networks, actions, width], learned by gradient, and their target copy."""

    def __init__(self, config: Config, team: Team) -> None:
        shape = (Sharing(team, config.share_roles).networks, team.actions, config.hidden_size)
        limit = config.hidden_size**-0.5
        rng = np.random.default_rng([config.seed, Purpose.HEAD_WEIGHTS])
        initial = rng.uniform(-limit, limit, shape).astype(np.float32)
        self.live, self.target = keras.Variable(initial), keras.Variable(initial)
