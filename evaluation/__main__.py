"""python -m evaluation report|train|forecasts FOLDER, or python -m evaluation epsilons|pages|fleet|coincidences"""

import argparse
from pathlib import Path

import msgspec

from evaluation import coincidences, fleet, forecasts, healthy, report, training
from evaluation.recordings import load_set, load_sets
from sentinel.detector import verdict

WEIGHTS = Path(verdict.__file__).with_name("weights.json")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m evaluation", description="How well Sentinel detects.")
    commands = parser.add_subparsers(dest="command", required=True)
    reporting = commands.add_parser("report", help="the figures on labelled sets, beside the peers'")
    reporting.add_argument("--slow-peers", action="store_true", help="also river's trees and the Random Cut Forest")
    reporting.add_argument("--mechanisms", action="store_true", help="also what each mechanism is worth")
    fitting = commands.add_parser("train", help="fit the verdict's weights")
    fitting.add_argument("--seed", type=int, default=training.SEED)
    fitting.add_argument("--out", type=Path, default=WEIGHTS)
    for command in (reporting, fitting):
        command.add_argument("folder", type=Path, help="holds a folder for each labelled set")
        command.add_argument("--only-measure", nargs="*", default=[], metavar="SET", help="never train on these")
    commands.add_parser("epsilons", help="alerts a week on healthy hosts, by epsilon")
    commands.add_parser("pages", help="pages and warnings of healthy hosts of 300 series")
    shops = commands.add_parser("fleet", help="wanted pages and missed failures in three weeks of a made-up fleet")
    shops.add_argument("seeds", nargs="*", type=int, default=list(range(300, 320)))
    pairs = commands.add_parser("coincidences", help="what a pager hears of two unrelated faults at about one time")
    pairs.add_argument("--trials", type=int, default=200)
    ahead = commands.add_parser("forecasts", help="the error and the band of a week's forecast")
    ahead.add_argument("folder", type=Path, help="one labelled set")
    ahead.add_argument("--weeks", type=int, default=4, help="of history")
    ahead.add_argument("--mstl", action="store_true", help="also statsforecast's MSTL")
    options = parser.parse_args(arguments)
    if options.command == "forecasts":
        return forecasts.report(load_set(options.folder), options.weeks, options.mstl)
    if options.command == "fleet":
        return fleet.report(options.seeds)
    if options.command == "coincidences":
        return coincidences.report(range(options.trials))
    if options.command in ("epsilons", "pages"):
        return getattr(healthy, options.command)()

    sets = load_sets(options.folder)
    if unknown := set(options.only_measure) - sets.keys():
        parser.error(f"{options.folder} holds no set named {min(unknown)}")
    trained_on = [name for name in sets if name not in options.only_measure]
    if len(trained_on) < 1 + (options.command == "report"):
        parser.error("too few sets are left to train on; a report needs two, to leave each out in turn")
    if options.command == "report":
        return report.report(sets, trained_on, options.slow_peers, options.mechanisms)
    real, made_up = report.gather(sets, trained_on)
    weights = training.train(list(real.values()), made_up, options.seed)
    options.out.write_bytes(msgspec.json.encode(weights) + b"\n")
    return print(f"trained on {', '.join(trained_on)} and made-up entities; wrote {options.out}")


if __name__ == "__main__":
    main()
