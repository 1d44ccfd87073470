"""What a new run takes from earlier ones: networks, a posterior, or a policy to play with."""

from bmarl_tf import state
from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.run import Run
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.training.algorithm import Algorithm

# What decides the networks' shapes, and the meaning of their outputs.
_MUST_AGREE = (
    *("hidden_size", "encoder_size", "share_roles", "agent_ids", "learned_weights", "head"),
    *("feature_leak", "linear_range", "memory", "last_action", "members", "atoms", "atom_range"),
    *("critic_size", "mixer", "mixer_size", "particles"),
)
# The posterior's mean is the last layer's weights. The rest of that head is what is known of them.
_BELIEF, _MEAN = "algorithm/head/", "algorithm/head/posterior/mean"
_ANEW = (
    "algorithm/value_scaler/rewards/",
    "algorithm/windows/",
    "algorithm/epsilon",
    "algorithm/open_turns/",
    "algorithm/steps",
    "algorithm/exploration/",
    "algorithm/bonus_critic/",
    "algorithm/imitation/",
)


def _loaded(path: str) -> Run:
    folder = RunFolder(path)
    return Run(folder.path, folder.config(), folder.checkpoints.state())


def earlier_run(config: Config) -> Run | None:
    """The run whose networks `config` starts from, if there is one and it fits."""
    if not (path := config.prior_from or config.weights_from):
        return None
    ours, theirs = config.stored(), (run := _loaded(path)).config.stored()
    learners = Config.declared()["algorithm"].parts
    kinds = {getattr(learners.get(s["algorithm"]), "source", None) for s in (ours, theirs)}
    if differences := [
        f"{name} is {theirs.get(name)} there and {ours.get(name)} here"
        for name in (["algorithm"] if len(kinds) > 1 else _MUST_AGREE)
        if (theirs.get(name) or None) != (ours.get(name) or None)
    ]:
        raise UserError(f"the networks of {run.path} do not fit: {'; '.join(differences)}")
    if config.zero_sum == str(not run.team.zero_sum).lower():
        raise UserError(f"zero_sum is {config.zero_sum}, and {run.path} was not trained so")
    if config.prior_from and not run.config.forgetting:
        raise UserError(f"{run.path} kept no evidence, as it had no forgetting; use weights_from")
    return run


def inherit(algorithm: Algorithm, config: Config, earlier: Run) -> None:
    """Takes the networks with the scaling that they rely on. Adam and schedules start anew."""
    if (sizes := [earlier.team.state_size, algorithm.team.state_size])[0] != sizes[1]:
        raise UserError(
            "the networks of {} do not fit: the global state has {} numbers there and {} here; "
            "train both with --global_state=false".format(earlier.path, *sizes)
        )
    mean_alone = config.head == "bayesian" and not config.prior_from
    taken = {
        name: slot
        for name, slot in state.slots(algorithm).items()
        if slot.learned
        and name in earlier.state
        and not name.startswith(_ANEW)
        and not (mean_alone and name.startswith(_BELIEF) and name != _MEAN)
    }
    state.restore(taken, earlier.state)


def fixed_agents(config: Config, team: Team) -> list[str]:
    fixed = team.members(config.fixed_role, "fixed_role") if config.fixed_role else []
    if len(fixed) == team.size:
        raise UserError(f"fixed_role is {config.fixed_role}, which leaves nobody to learn")
    return fixed


def fixed_run(config: Config, team: Team) -> Run:
    """The run whose policy `fixed_role` plays, or that is the `opponent`."""
    if config.opponent and not team.zero_sum:
        raise UserError("opponent is for zero-sum games; if this is one, give --zero_sum=true")
    (run := _loaded(config.fixed_from or config.opponent)).team.require_fit(team, run.path)
    return run
