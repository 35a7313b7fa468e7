"""Which loops to believe: those that leave the least unexplained.

A choice costs the graph's squared error, plus MISFIT for each loop that it sets aside, plus a price
for each time that it takes the robot to have been carried. New runs of loops are tried against the
present choice. One that strains the graph may push out the runs that it strains, however old.
"""

import math
from dataclasses import replace

import numpy as np

from . import lie
from .graph import JOINING_LOOPS, METRIC, NEW, SET_ASIDE, USED, Graph
from .loops import MISFIT, measurements, misfits, runs
from .odometry import Chain, without_steady_turn
from .solver import Fit, Skeleton

LIVE_NODES, FINAL_NODES = 200, 1500  # the sizes of skeletons
CARRIED_LOOPS = 6  # in one run, to believe that the robot was carried; look-alikes give fewer
# A map that is still being solved bends as far as this squared error, since bad odometry is
# commoner than a robot that is carried.
MAX_BEND = 1000.0
# Odometry may be worse or better than we assume. The assumption counts as much as this many
# measured values, and no evidence takes its variance below this part.
ASSUMED_VALUES, LEAST_VARIANCE = 60, 0.5
MAX_BATCH = 64  # runs
NEARBY_LOOPS = 20
MAX_RIVALS = 3  # runs that one run may push out
MAX_LOST_CONTESTS = 6  # in one call; after them, smaller runs that strain the graph are set aside


def solve(graph: Graph, final: bool = False) -> Graph:
    """Judge the new loops, and fit the poses. The `final` fit takes longer in a large graph."""
    if graph.vertices["held"].all() and graph.solved:
        return graph
    loops = graph.loops.copy()
    loops["run"] = runs(graph)
    search = _Search(graph, LIVE_NODES, _live_odometry(graph))
    graph = search.judged(replace(graph, loops=loops))
    if final:
        odometry = without_steady_turn(graph.vertices, graph.steps, graph.begins)
        search = _Search(graph, FINAL_NODES, odometry)
        graph = search.settled(search.fit(graph, graph.used)).graph
    return graph


def _live_odometry(graph: Graph) -> np.ndarray:
    """Earlier sessions stay without their steady turn, or a live fit would bend the map back."""
    odometry, earlier = graph.vertices["odom_T_body"], graph.sessions < graph.sessions[-1]
    if not earlier.any():
        return odometry
    straightened = without_steady_turn(graph.vertices, graph.steps, graph.begins)
    return np.where(earlier[:, None, None], straightened, odometry)


def _cost(fit: Fit) -> float:
    """Twice the negative log likelihood, at the likeliest scale of the odometry's variance."""
    graph = fit.graph
    values = ASSUMED_VALUES + 6 * len(np.unique(graph.loops["run"][graph.used]))
    scale = max((ASSUMED_VALUES + fit.bend) / values, LEAST_VARIANCE)
    odometry = (ASSUMED_VALUES + fit.bend) / scale + values * math.log(scale)
    priced = np.count_nonzero(~graph.used) + (CARRIED_LOOPS - 0.5) * len(graph.cuts)
    return float(odometry + fit.error - fit.bend + MISFIT * priced)


class _Search:
    def __init__(self, graph: Graph, size: int, odometry: np.ndarray) -> None:
        self._chain = Chain(odometry, graph.steps, graph.stretch_begins)
        self._size = size
        self._skeletons: dict[frozenset[int], Skeleton] = {}  # by cuts

    def judged(self, graph: Graph) -> Graph:
        """The longest runs go first. They go in growing batches, for as long as all fit."""
        new, run = graph.loops["state"] == NEW, graph.loops["run"]
        fit = self.fit(graph, graph.used | self._fitting(graph, new))
        labels, sizes = np.unique(run[np.isin(run, run[new & ~fit.graph.used])], return_counts=True)
        queue, batch = labels[np.argsort(-sizes, kind="stable")].tolist(), 1
        doubtful: list[int] = []
        while queue:
            plausible, surprising = self._screened(fit, queue[:batch])
            queue, doubtful = queue[batch:], doubtful + surprising
            if plausible:
                trial = self._adding(fit.graph, fit.graph.used, plausible)
                if _strain(fit, trial) <= MISFIT + 6 * (len(plausible) - 1):
                    fit, batch = trial, min(2 * batch, MAX_BATCH)
                elif len(plausible) == 1:
                    doubtful += plausible
                else:
                    queue, batch = plausible + queue, len(plausible) // 2
        lost = 0
        for label in doubtful:
            if lost < MAX_LOST_CONTESTS and not fit.graph.used[run == label].all():
                fit, before = self._contested(fit, label), fit
                lost += fit is before
        return self.settled(fit).graph

    def fit(self, graph: Graph, used: np.ndarray) -> Fit:
        graph = _using(graph, used)
        match, query = graph.ends
        if (apart := used & (graph.parts[match] != graph.parts[query])).any():
            graph = _using(graph, used & ~apart)
        return self._skeleton(graph).solve(graph)

    def settled(self, fit: Fit) -> Fit:
        """With just those loops used that fit."""
        for _ in range(2):
            if ((fitting := fit.misfits < MISFIT) != fit.graph.used).any():
                fit = self.fit(fit.graph, fitting)
        return fit

    def _skeleton(self, graph: Graph) -> Skeleton:
        if (cuts := frozenset(graph.cuts)) not in self._skeletons:
            self._skeletons[cuts] = Skeleton(graph, self._chain, self._size)
        return self._skeletons[cuts]

    def _fitting(self, graph: Graph, new: np.ndarray) -> np.ndarray:
        """New loops that the graph expects, and that carry on a run which it uses."""
        run, (match, query) = graph.loops["run"], graph.ends
        new = new & np.isin(run, run[graph.used]) & (graph.parts[match] == graph.parts[query])
        new[new] = misfits(graph, np.flatnonzero(new)) < MISFIT
        return new

    def _screened(self, fit: Fit, labels: list[int]) -> tuple[list[int], list[int]]:
        """Runs that the graph could well take, and those that it could not. Others must wait."""
        graph, plausible, inside = fit.graph, [], {}
        for label in labels:
            rows = np.flatnonzero((graph.loops["run"] == label) & ~graph.used)
            if len(rows) and np.isfinite(fit.misfits[rows[len(rows) // 2]]):
                inside[label] = rows[len(rows) // 2]
            elif np.count_nonzero(graph.loops["kind"][rows] == METRIC) >= JOINING_LOOPS:
                plausible.append(label)
        if not inside:
            return plausible, []
        surprises = self._skeleton(graph).surprises(fit, np.array([*inside.values()]))
        likely = dict(zip(inside, surprises < MISFIT, strict=True))
        return plausible + [n for n in likely if likely[n]], [n for n in likely if not likely[n]]

    def _adding(self, graph: Graph, used: np.ndarray, labels: list[int]) -> Fit:
        """With these loops and these runs. A run between two parts first brings them together."""
        graph, (match, query) = _using(graph, used, keep=labels), graph.ends
        vertices, parts = graph.vertices.copy(), graph.parts.copy()
        poses, metric = vertices["map_T_body"], graph.loops["kind"] == METRIC
        for label in labels:
            rows = np.flatnonzero((graph.loops["run"] == label) & metric)
            if (rows := rows[parts[match[rows]] != parts[query[rows]]]).size:
                a, b = (end[rows[len(rows) // 2]] for end in (match, query))
                step = measurements(graph.loops[rows], poses[match[rows]], poses[query[rows]]).steps
                step = step[len(rows) // 2]
                a, b, step = (a, b, step) if parts[a] < parts[b] else (b, a, lie.inverses(step))
                moving = parts == parts[b]
                poses[moving] = poses[a] @ step @ lie.between(poses[b], poses[moving])
                parts[moving] = parts[a]
        used = used | np.isin(graph.loops["run"], labels)
        return self.fit(replace(graph, vertices=vertices), used)

    def _contested(self, fit: Fit, label: int) -> Fit:
        """The cheapest of: as it is, with the run, with it instead of others, and with a cut."""
        graph, run = fit.graph, fit.graph.loops["run"]
        rest, own = graph.used, run == label
        options = [fit, trial := self._adding(graph, rest, [label])]
        strain, rows = _strain(fit, trial), np.flatnonzero(own)
        nearby = slice(max(rows[0] - NEARBY_LOOPS, 0), rows[-1] + NEARBY_LOOPS)
        at_stake = np.count_nonzero(~rest[nearby])  # no more loops than these are worth losing
        for _ in range(MAX_RIVALS):
            others = np.flatnonzero(rest & ~own & np.isfinite(trial.misfits))
            if _strain(fit, trial) <= MISFIT or len(others) == 0:
                break
            labels, index = np.unique(run[others], return_inverse=True)
            borne = np.bincount(index, trial.misfits[others] - fit.misfits[others])
            rest = rest & (run != labels[borne.argmax()])
            if np.count_nonzero(graph.used & ~rest) > at_stake:
                break
            options += self._instead(fit, rest, label)
            trial = options[-1]
        # Strain spreads over a whole ring of runs, so the one just before is always a suspect.
        for rival in run[: rows[0]][graph.used[: rows[0]]][-1:] if strain > MISFIT else ():
            tried = len(options) > 2 and not options[2].graph.used[run == rival].any()
            if not tried and np.count_nonzero(graph.used & (run == rival)) <= at_stake:
                options += self._instead(fit, graph.used & (run != rival), label)
        proof = np.flatnonzero(own & ~graph.used & (graph.loops["kind"] == METRIC))
        if len(proof) >= CARRIED_LOOPS and (
            strain > MAX_BEND or graph.vertices["held"][graph.ends[0][proof]].all()
        ):
            cuts = {**graph.cuts, int(graph.loops["query"][proof].min()): label}
            options.append(self._adding(replace(graph, cuts=cuts), graph.used, [label]))
        return min(options, key=_cost)

    def _instead(self, fit: Fit, rest: np.ndarray, label: int) -> list[Fit]:
        """The run with only these other loops. First, also with those that then nearly fit."""
        trial = self._adding(fit.graph, rest, [label])
        relieved = np.isfinite(fit.misfits) & (trial.misfits < np.maximum(MISFIT, fit.misfits / 20))
        if (relieved := relieved & ~fit.graph.used & ~trial.graph.used).any():
            return [self.fit(trial.graph, trial.graph.used | relieved), trial]
        return [trial]


def _using(graph: Graph, used: np.ndarray, keep: list[int] | None = None) -> Graph:
    """A cut goes when its run is set aside, unless that run is one to keep."""
    loops = graph.loops.copy()
    loops["state"] = np.where(used, USED, SET_ASIDE)
    gone = set(np.setdiff1d(loops["run"], loops["run"][used]).tolist()) - set(keep or ())
    cuts = {vertex: run for vertex, run in graph.cuts.items() if run not in gone}
    changed = replace(graph, loops=loops, cuts=cuts)
    if len(cuts) == len(graph.cuts):
        return changed
    # What followed such a cut may lie too far off for the solver to bring it back.
    rejoined = np.isin(graph.pieces, graph.pieces[graph.begins & ~changed.begins])
    return changed.following(np.flatnonzero(~rejoined))


def _strain(before: Fit, after: Fit) -> float:
    """How much more error the rest of the graph has for the loops that were added."""
    added = after.graph.used & ~before.graph.used
    return after.error - before.error - float(after.misfits[added].clip(max=MISFIT).sum())
