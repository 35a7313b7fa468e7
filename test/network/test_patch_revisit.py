"""The filter that adds up weak views, on a map that is one chain of keyframes."""

import math

from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw.recognition.patch_revisit import PATHS, PatchRevisit


class Chain:
    keyframes = range(1000)

    def along(self, number, back, forth):
        return list(range(number - back, number + forth + 1))


def loops(views):
    """Which of these views, each a keyframe and its log-odds, are loops."""
    revisit, found = PatchRevisit(), []
    for number, alone in views:
        found.append(revisit.log_odds(number, alone) > 0)
        revisit = revisit.following([(number, alone)], Chain(), new=True)
        assert len(revisit.paths) <= PATHS
    return found


def test_it_takes_four_keyframes_in_order_however_well_they_match():
    assert loops((n, 99) for n in range(5)) == [False, False, False, True, True]


@given(st.lists(st.tuples(st.sampled_from([7, 8, 9]), st.floats(-99, 99)), max_size=60))
def test_lingering_at_a_few_keyframes_never_adds_up(views):
    assert not any(loops(views))


def test_matches_all_over_the_map_or_in_reverse_do_not_add_up():
    assert not any(loops((37 * n % 1000, 99) for n in range(50)))
    assert not any(loops((100 - n, 99) for n in range(50)))


def test_a_revisit_outlasts_bad_views_but_vouches_for_none():
    views = [*((n, 2) for n in range(10)), (10, -1), (11, -math.inf), (14, 1), (500, 2)]
    assert loops(views)[-5:] == [True, False, False, True, False]


def test_a_keyframe_is_left_behind_when_its_support_falls_far_from_its_peak():
    revisit = PatchRevisit()
    for support in (2.0, 4.0, 3.0):
        revisit = revisit.following([(7, 2)], Chain(), new=True).with_support({7: support})
    assert [revisit.has_left(*match) for match in ((7, 2.0), (7, 1.0), (8, 1.0))] == [
        False,
        True,
        False,
    ]
