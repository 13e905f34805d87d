"""python -m evaluation.visitors [LOG LABELS]: how well unusual visitors are told from ordinary ones.

LABELS is JSON with two lists of addresses, `unusual` and `ordinary`.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from evaluation import sites
from evaluation.metrics import average_precision
from sentinel.config import Settings
from sentinel.replay.visitors import replay_logs
from sentinel.visitors.features import FEWEST_REQUESTS

TUNING_SEEDS, FRESH_SEEDS = (1, 2), (101, 102, 103)


def figures(log, labels):
    """ROC-AUC and average precision of the score, and the shares of the unusual and the ordinary that are flagged."""
    settings = Settings()
    found = {
        one.visitor: one for one in replay_logs([log], "site", settings, settings.visitors, time.time()).visitors()
    }
    scores = (found[name].score if name in found else None for name in labels["unusual"] + labels["ordinary"])
    score = np.array([-np.inf if one is None else one for one in scores])
    is_unusual = np.arange(len(score)) < len(labels["unusual"])
    above, below = score[is_unusual], score[~is_unusual]
    roc_auc = np.mean((above[:, None] > below) + 0.5 * (above[:, None] == below))
    return roc_auc, average_precision(score, is_unusual), np.mean(above > 1), np.mean(below > 1)


def figures_of_site(site):
    """Of the addresses that asked enough to be judged."""
    judged = [name for name, count in Counter(hit.address for hit in site.hits).items() if count >= FEWEST_REQUESTS]
    labels = {"unusual": [], "ordinary": []}
    for name in judged:
        labels["unusual" if site.is_robot[name] else "ordinary"].append(name)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "access.log")
        log.write_text("\n".join(site.lines()))
        return figures(log, labels)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m evaluation.visitors", description=__doc__)
    parser.add_argument("log", type=Path, nargs="?")
    parser.add_argument("labels", type=Path, nargs="?")
    parser.add_argument("--tuning", action="store_true", help="leave out the fresh seeds and the held-out site")
    options = parser.parse_args(arguments)
    if options.log and not options.labels:
        parser.error("a log needs its labels")

    print("| Site | ROC-AUC | Average precision | Unusual flagged | Ordinary flagged |\n" + "| --- " * 5 + "|")
    row = "| {} | {:.3f} | {:.3f} | {:.1%} | {:.1%} |".format
    if options.log:
        print(row(options.log.name, *figures(options.log, json.loads(options.labels.read_text()))))
    tuned_on = sites.TUNED_ON + sites.HARD_TO_FLAG
    cases = [("tuned on", tuned_on, TUNING_SEEDS)]
    if not options.tuning:
        cases += [("fresh seeds", tuned_on, FRESH_SEEDS), ("held out", sites.HELD_OUT, FRESH_SEEDS)]
    for label, kinds, seeds in cases:
        for kind in kinds:
            print(row(f"{kind.__name__}, {label}", *np.mean([figures_of_site(kind(seed)) for seed in seeds], axis=0)))


if __name__ == "__main__":
    main()
