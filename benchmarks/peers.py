"""wfcore beside Restate, DBOS, Absurd and SpiffWorkflow: `python -m benchmarks.peers PYTHON_OF_THE_PEERS`."""

import argparse
from contextlib import ExitStack
from functools import cache

from benchmarks import chart
from benchmarks.measuring import ROOT, heading, interleaved, postgres_server, postgres_url, row
from benchmarks.rows import Rival, Row, Rows
from benchmarks.running import Contenders


class Comparison:
    def __init__(self, rounds: int, with_peers: bool) -> None:
        self._rounds = rounds
        self._with_peers = with_peers
        self.notes: list[str] = []
        self.ratios: list[tuple[str, float, float]] = []

    def _at_their_best(self, line: Row, rivals: list[Rival], figures: dict[str, float]) -> dict[str, float]:
        """Every setting runs in every round: on a noisy machine, a single trial can pick a peer's worst."""
        if len({rival.name for rival in rivals}) < len(rivals):
            tried = "; ".join(f"{rival}: {line.unit.show(figure)}" for rival, figure in figures.items())
            self.notes.append(f'All settings for "{line.work}": {tried}.')
        best_last = sorted(rivals, key=lambda each: figures[str(each)], reverse=not line.unit.more_is_better)
        return {str(best): figures[str(best)] for best in {each.name: each for each in best_last}.values()}

    def report(self, line: Row) -> None:
        wanted = [rival for rival in line.rivals if self._with_peers or not rival.is_peer]
        rivals = [rival for rival in wanted if not rival.absent]
        runs = {"wfcore": line.ours} | {str(rival): rival.measure for rival in rivals}
        figures = interleaved(runs, self._rounds)
        ours, show = figures.pop("wfcore"), line.unit.show
        others = self._at_their_best(line, rivals, figures)
        target = f"{line.target:g}x" if line.target else ""
        if others:
            ratio = min(line.unit.ratio(ours, other) for other in others.values())
            peers = "; ".join(f"{name}: {show(other)}" for name, other in others.items())
            if line.target:
                self.ratios.append((line.work, ratio, line.target))
                target += ", missed" * (ratio < line.target)
            row(line.work, show(ours), peers, f"{ratio:.2f}x", target)
        elif line.rivals:
            why = f"{wanted[0].name} was not measured: {wanted[0].absent}" if wanted else "not measured"
            row(line.work, show(ours), why, "", target)
        else:
            missed = line.unit.ratio(ours, line.target) < 1
            row(line.work, show(ours), "none", "", show(line.target) + ", missed" * missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "python", nargs="?", default=ROOT / ".venv-peers/bin/python", help="that of the peers"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--only", nargs="+", metavar="ROW", help="rows of either table; a wrong name lists them"
    )
    which.add_argument("--further", action="store_true", help="the second table, that of `make bench-all`")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="run no peer")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    comparison = Comparison(options.rounds, with_peers=not options.alone)
    with ExitStack() as stack:
        server = cache(lambda: stack.enter_context(postgres_server()))  # Only if a row needs it.
        rows = Rows(Contenders(options.python), lambda: postgres_url(server()))
        first, further = rows.main(), rows.further()
        known = first | further
        names = options.only or list(further if options.further else first)
        if unknown := [name for name in names if name not in known]:
            parser.error(f"there is no row {unknown[0]}; choose from {', '.join(known)}")
        heading("Beside the peers", ["work", "wfcore", "peer", "ratio", "target"])
        for name in names:
            comparison.report(known[name])
    print("", *comparison.notes, sep="\n")
    if not (options.only or options.further or options.alone):
        (ROOT / "docs/images/performance.svg").write_text(chart.ratios(comparison.ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
