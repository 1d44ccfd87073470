"""A search as one page: the finalists, which settings mattered, and every trial."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import optuna
from matplotlib.figure import Figure
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from bmarl_tf.report import document, grouping, plots
from bmarl_tf.report.markup import Cell, Table, number
from bmarl_tf.tuning.search import Finalist, Search
from bmarl_tf.tuning.space import Space

_BEST_SHARE = 0.25
_MARKS = {TrialState.COMPLETE: ("finished", "o"), TrialState.PRUNED: ("pruned", "x")}


def importances(trials: Sequence[FrozenTrial], space: Space) -> dict[str, float]:
    """PED-ANOVA's shares, for `trials` from best to worst. By rank, so that pruned ones count."""
    ranked = optuna.create_study()
    for rank, trial in enumerate(trials):
        ranked.add_trial(optuna.create_trial(params=trial.params, distributions=space, value=rank))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
    return optuna.importance.get_param_importances(ranked, evaluator=evaluator)


def _plot(search: Search, name: str, share: float) -> plots.Plot:
    axes = (figure := Figure((4.8, 2.8), layout="constrained")).subplots()
    own = search.space[name]
    for state, (label, marker) in _MARKS.items():
        trials = [trial for trial in search.trials if trial.state == state]
        places = [own.to_internal_repr(trial.params[name]) for trial in trials]
        axes.plot(places, [trial.user_attrs["score"] for trial in trials], marker, label=label)
    axes.set(xlabel=name, ylabel="return", xscale="log" if getattr(own, "log", False) else "linear")
    if isinstance(own, CategoricalDistribution):
        axes.set_xticks(range(len(own.choices)), map(grouping.text, own.choices))
    axes.legend()
    return plots.Plot(name, f"{name}: {share:.0%} of the importance.", figure)


def page(search: Search, finalists: Sequence[Finalist]) -> str:
    trials, names, defaults = search.trials, list(search.space), search.base.stored()

    def values(settings: dict[str, Any]) -> list[Cell]:
        own = (settings.get(name, "") for name in names)
        return [f"{x:.3g}" if isinstance(x, float) else grouping.text(x) for x in own]

    def checked(own: Finalist) -> list[Cell]:
        return [
            own.name,
            number(own.mean),
            ", ".join(map(number, own.scores)),
            *values(own.folder.settings() if own.folder.record.exists() else own.settings),
        ]

    def tried(trial: FrozenTrial) -> list[Cell]:
        score = number(trial.user_attrs.get("score", float("nan")))
        return [str(trial.number), trial.user_attrs["outcome"], score, *values(trial.params)]

    with matplotlib.rc_context(plots.SETTINGS):
        drawn = [_plot(search, *item) for item in importances(trials, search.space).items()]
    final = Table(
        "finalists",
        "Each was trained anew on fresh seeds. The first is in best.flags.",
        ["settings", "mean", "each seed", *names],
        list(map(checked, finalists)),
    )
    every = Table(
        "trials",
        "The return of a trial that did not finish is that after a third of the budget.",
        ["trial", "outcome", "return", *names],
        list(map(tried, trials)),
    )
    return document.page(
        f"Tuning {defaults['algorithm']} on {defaults['env']}",
        "A return is the mean over a run's last tenth. A setting is important if the best quarter "
        "of the trials differs in it from the rest; under about thirty trials that is mostly luck.",
        [
            document.Section("Finalists", "finalists", [], [final]),
            document.Section("Settings", "settings", [(p, p.saved("svg")) for p in drawn], []),
            document.Section("Trials", "trials", [], [every]),
        ],
    )
