"""The decision as a function of evidence and state, with no image and no map."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SECOND

from loop_closure_bovw import Config
from loop_closure_bovw.features.features import Features
from loop_closure_bovw.geometry.evidence import Evidence
from loop_closure_bovw.geometry.pose import moved_by
from loop_closure_bovw.maps.keyframe import Frame, Keyframe
from loop_closure_bovw.maps.map import Visit
from loop_closure_bovw.recognition.confidence import load_weights, log_odds
from loop_closure_bovw.recognition.decision import OVERRULING_VIEWS, decide
from loop_closure_bovw.recognition.revisit import PATIENCE, Offset, Passing, Revisit
from loop_closure_bovw.recognition.state import State, Track
from loop_closure_bovw.recognition.verification import Verified

WEIGHTS = load_weights()
CORNERS = Features(np.zeros((200, 2), "f4"), *np.zeros((3, 200), "u1"), 200, (320, 240), 1.0)


def evidence(inliers, **changes):
    usual = {"rarity": 0.95, "distance": 40, "coherence": 0.9, "relief": 3, "overlap": 0.9}
    usual |= {"area": 0.6, "confirmed": 0.6, "patchiness": 0.25}
    pairs = np.zeros((inliers, 2), np.int32)
    return replace(Evidence(round(inliers / 0.9), inliers, "epipolar", pairs, **usual), **changes)


STRONG, WEAK = evidence(120), evidence(30, matches=44, coherence=0.7, area=0.35)


def keyframe(number, x=None, turn=0.0, travelled=0.0, image_pose=None):
    odometry = None if x is None else moved_by(np.eye(4), np.array([x, 0, 0, 0, turn, 0]))
    known = {"odom_T_body": odometry, "travelled": travelled, "image_pose": image_pose}
    return Keyframe(Frame(number, number, number * SECOND), CORNERS, number * SECOND, **known)


def seen(number, found, **known):
    visit = Visit(number, 0, number)
    return Verified(keyframe(number, **known), visit, 0.1, found, log_odds(found, WEIGHTS))


def decided(*verified, query=None, revisit=None, published_ns=None, **settings):
    state = State({"": Track(revisit=revisit or Revisit())}, published_ns=published_ns)
    return decide(query or keyframe(100), list(verified), state, 50, Config(**settings), WEIGHTS)


def test_strong_evidence_is_a_loop_and_weak_evidence_only_along_a_revisit():
    assert decided(seen(5, STRONG)).loop.match.id == 5
    assert decided(seen(5, WEAK)).refusal.stage == "confidence"
    assert decided(seen(5, WEAK), revisit=Revisit({5: 1}, convinced=5)).loop
    assert not decided(seen(5, WEAK), revisit=Revisit({6: 1}, convinced=5)).loop


@pytest.mark.parametrize(
    "against",
    [{"mirrored": True}, {"rarity": 0.4}, {"patchiness": 0.48}, {"relief": 0.5, "area": 0.3}],
    ids=["reflection", "common features", "texture that does not match", "flat and small"],
)
def test_each_kind_of_evidence_against_refuses_many_inliers(against):
    decision = decided(seen(5, replace(STRONG, **against)))
    assert (decision.loop, decision.place) == (None, None)


def test_a_match_that_contradicts_the_cameras_own_motion_gets_no_help_from_the_revisit():
    query, still = keyframe(100, image_pose=np.zeros(5)), {"image_pose": np.zeros(5)}
    revisit = Revisit({5: 1}, offset=Offset.of(query, keyframe(4, **still), WEAK), convinced=5)
    assert decided(seen(5, WEAK, **still), query=query, revisit=revisit).loop
    aside = replace(WEAK, motion=(0.5, 0, 0, 0.6))
    assert not decided(seen(5, aside, **still), query=query, revisit=revisit).loop


@pytest.mark.parametrize(
    ("way", "zoom", "helped"), [(0, 0.5, True), (0, 1.2, False), (0, -1.2, False), (1, 1.2, True)]
)
def test_a_keyframe_that_the_camera_has_left_behind_gets_no_help(way, zoom, helped):
    query = keyframe(100, image_pose=np.array([way, 0, 0, 0, zoom]))
    revisit = Revisit({5: 1}, convinced=5, passed={5: Passing(0, 0.0)})
    assert bool(decided(seen(5, WEAK), query=query, revisit=revisit).loop) == helped


def test_weak_matches_count_after_weak_ones_and_not_at_the_end_of_a_slow_decline():
    def after(*inliers):
        return decided(seen(5, WEAK), revisit=Revisit({5: 1}, convinced=5, inliers=inliers)).loop

    assert after(40, 35, 30)
    assert not after(600, 300, 150, 70, 35)


def test_views_without_a_loop_make_a_revisit_forget_its_best():
    revisit = Revisit({5: 1}, inliers=(600, *[30] * (PATIENCE - 1))).aged()  # the loop's own view
    assert (max(revisit.inliers), max(revisit.aged().inliers)) == (600, 30)


def test_an_older_visit_is_preferred_and_keeps_its_own_confidence_and_evidence():
    older = seen(2, evidence(80))
    loop = decided(seen(40, STRONG), older).loop
    assert (loop.match.id, loop.evidence) == (2, older.evidence)
    assert loop.confidence == decided(older).loop.confidence
    assert decided(seen(40, STRONG), seen(2, evidence(40))).loop.match.id == 40


@pytest.mark.parametrize(
    ("x", "turn", "travelled", "passes"),
    [(30, 0, 30, False), (30, 0, 200, True), (0, 3.1, 20, False), (0, 3.1, 200, True)],
)
def test_odometry_refuses_only_what_no_drift_explains(x, turn, travelled, passes):
    query, match = keyframe(100, x, turn, travelled), seen(5, STRONG, x=0)
    decision = decided(match, query=query)
    assert (decision.loop is not None, decision.place is not None) == (passes, passes)
    assert passes or decision.refusal.stage == "odometry"
    assert decided(match, query=query, check_odometry=False).loop


def test_a_long_revisit_overrules_odometry_but_never_the_hard_limit():
    match = seen(5, STRONG, x=0)
    given = {
        "query": keyframe(100, 30, 0, 30),
        "revisit": Revisit({5: 1}, convinced=OVERRULING_VIEWS),
    }
    assert "Odometry is 30.0 m from this place" in decided(match, **given).loop.overrules
    limited = decided(match, **given, max_drift_fraction=0.1)
    assert (limited.refusal.parameter, limited.revisited) == ("max_drift_fraction", None)


def test_a_loop_is_published_once_the_interval_has_passed():
    assert not decided(seen(5, STRONG), published_ns=round(99.8 * SECOND)).loop.published
    assert decided(seen(5, STRONG), published_ns=99 * SECOND).loop.published


@given(st.lists(st.integers(8, 200), min_size=1, max_size=4, unique=True), st.floats(0, 1))
def test_neither_the_order_nor_min_confidence_moves_the_place(counts, least):
    verified = [seen(20 * n, evidence(count)) for n, count in enumerate(counts)]
    usual, other = decided(*verified), decided(*verified[::-1], min_confidence=least)
    assert other.place == usual.place
    assert (other.loop is not None) == (other.candidates[0].confidence >= least)
