"""The figures of every set: as shipped, with the set left out of training, beside the peers, and without each part."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np

from evaluation import examples, metrics, peers, runs, synthetic, training
from evaluation.runs import DEFAULTS

_NEVER = 1e9
# A mechanism is switched off by parameters, or by leaving features out of the training. Either way it is trained again.
MECHANISMS = {
    "Weighing the regressors by their errors": ({"trust_power": 0}, ()),
    "Correcting their biases": ({"bias_hours": _NEVER}, ()),
    "Accepting a new level": ({"new_level_hours": _NEVER}, ()),
    "The Gaussian on leaps": ({}, ("leap_gaussian", "kurtosis")),
    "The highest peaks": ({}, ("leap_rarity", "leap_record", "miss_rarity", "miss_record")),
    "The lasting miss and the excursion": ({}, ("lasting", "excursion")),
    "Discounting brief daily jobs": ({"job_discount": 1}, ()),
    "The series' nature": ({}, ("predictability", "kurtosis", "spikiness", "motion", "age")),
    "The joint evidence": ({}, ("joint",)),
    "Siblings and modes": ({"broken_relation": _NEVER}, ()),
    "Drift by the day, and standstills": ({"drift_steps": _NEVER, "stuck_factor": _NEVER}, ()),
    "The afterglow": ({"afterglow_samples": 1}, ()),
    "Excusing bursts": ({"bursts": _NEVER}, ()),
}
_EPSILONS = (1e-2, 3e-3, 1e-3, 1e-4)
_sets = {}  # for the worker processes, which inherit it


def in_parallel(function, items):
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        return list(pool.map(function, items))


def gather(sets, trained_on, parameters=DEFAULTS):
    """The bags of those sets by name, and those of the made-up entities."""
    _sets.update(sets)
    runs.run(next(iter(sets.values()))[0])  # compiles the kernels once for all processes
    made_up, *real = in_parallel(partial(_bags_of, parameters), [None, *trained_on])
    return dict(zip(trained_on, real, strict=True)), made_up


def _bags_of(parameters, name):
    return examples.bags_of(_sets[name] if name else synthetic.made_up(), parameters)


def _figures(name, weights=None, parameters=DEFAULTS, **settings):
    return metrics.figures(_sets[name], [runs.run(one, weights, parameters, **settings) for one in _sets[name]])


def _left_out(real, made_up, parameters, without, name):
    weights = training.train([bags for other, bags in real.items() if other != name], made_up, without=without)
    return _figures(name, weights, parameters)


def _peer(peer, name):
    return peers.at_its_best(peer, _sets[name])


def report(sets, trained_on, slow_peers, mechanisms):
    real, made_up = gather(sets, trained_on)
    shipped = in_parallel(_figures, sets)
    left_out = in_parallel(partial(_left_out, real, made_up, DEFAULTS, ()), sets)
    _head("F1 / average precision", *sets, "Mean")
    _accuracy("Sentinel, with this set left out of training", left_out)
    _accuracy("Sentinel as shipped", shipped)
    for title, peer in (peers.QUICK | (peers.SLOW if slow_peers else {})).items():
        _accuracy(title, in_parallel(partial(_peer, peer), sets))

    _head("As shipped", *sets, "All")
    for title, figure in (("Incidents", "incidents"), ("Caught", "caught"), ("Alerts", "alerts"), ("Pages", "pages")):
        _row(title, *(one[figure] for one in shipped), sum(one[figure] for one in shipped))
    wanted = [one["wanted pages"] for one in shipped]
    _row("Pages that overlap an incident", *wanted, sum(wanted))
    _row("Firing when healthy", *(f"{one['firing_when_healthy']:.1%}" for one in shipped), "")
    _row("Right series blamed first", *("" if np.isnan(one["blame"]) else f"{one['blame']:.0%}" for one in shipped), "")
    for epsilon in _EPSILONS:
        scores = in_parallel(partial(_figures, epsilon=epsilon), sets)
        _row(f"Numenta score at {epsilon:g}", *(f"{one['nab']:.1f}" for one in scores), "")
    if mechanisms:
        _report_mechanisms(sets, real, made_up, left_out)


def _report_mechanisms(sets, real, made_up, whole):
    _head("Left out of training, and without", "F1", "Average precision", "Firing when healthy", "Pages that overlap")
    _summary("Nothing", whole)
    for title, (changes, without) in MECHANISMS.items():
        parameters = replace(DEFAULTS, **changes)
        bags = gather(sets, list(real), parameters) if changes else (real, made_up)
        _summary(title, in_parallel(partial(_left_out, *bags, parameters, without), sets))


def _mean(figures, name):
    return np.mean([one[name] for one in figures])


def _accuracy(title, figures):
    cells = [*figures, {name: _mean(figures, name) for name in ("f1", "auc_pr")}]
    _row(title, *(f"{one['f1']:.3f} / {one['auc_pr']:.2f}" for one in cells))


def _summary(title, figures):
    overlap = _mean(figures, "wanted pages") / _mean(figures, "pages")
    accuracy = (f"{_mean(figures, name):.3f}" for name in ("f1", "auc_pr"))
    _row(title, *accuracy, f"{_mean(figures, 'firing_when_healthy'):.1%}", f"{overlap:.0%}")


def _head(*titles):
    print()
    _row(*titles)
    _row("---", *["---:"] * (len(titles) - 1))


def _row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
