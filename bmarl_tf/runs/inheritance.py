"""Starts a learner from an earlier run's networks, and perhaps its posterior."""

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.learners.base import Learner
from bmarl_tf.runs.checkpoints import Arrays
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.run import Run

# What decides the networks' shapes, and the meaning of their outputs.
_MUST_AGREE = (
    *("hidden_size", "encoder_size", "share_roles", "agent_ids", "learned_weights", "head"),
    *("feature_leak", "members", "atoms", "atom_range", "mixer_size", "particles"),
)


def earlier_state(config: Config, team: Team) -> Arrays:
    """The newest state of the run that `config` starts from, if it fits."""
    folder = RunFolder(config.prior_from or config.weights_from)
    earlier, state = folder.config(), folder.checkpoints.newest_state()
    Run(folder.path, earlier, state).team.require_fit(team, folder.path)
    kinds = [(c.method.learner, c.method.part) for c in (earlier, config)]
    unlike = ["algorithm"] if kinds[0] != kinds[1] else _MUST_AGREE
    differences = [
        f"{name} is {getattr(earlier, name)} there and {getattr(config, name)} here"
        for name in unlike
        if (getattr(earlier, name) or None) != (getattr(config, name) or None)
    ]
    if differences:
        raise UserError(f"the networks of {folder.path} do not fit: {'; '.join(differences)}")
    if config.prior_from and not earlier.forgetting:
        raise UserError(
            f"{folder.path} kept no evidence, as it had no forgetting; use weights_from"
        )
    return state


def inherit(learner: Learner, state: Arrays) -> None:
    """Takes the networks with the scaling that they rely on. Adam and schedules start anew."""
    for name, variable in learner.variables().items():
        # The posterior's mean is the last layer's weights. The rest of it is what is known of them.
        belief = name.startswith("posterior/") and name != "posterior/mean"
        anew = name.startswith(("adam/", "epsilon")) or (belief and not learner.config.prior_from)
        if name in state and not anew:
            variable.assign(state[name])
