from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw.maps.covisibility import Redundancy

changes = st.tuples(st.integers(0, 7), st.sampled_from([0.0, 0.2, 0.5]))


@given(st.lists(st.lists(changes, min_size=1, max_size=40), max_size=8))
def test_the_keyframe_that_overlaps_most_goes_first_whatever_came_before(rounds):
    ranking, overlaps = Redundancy(), {}
    for changed in rounds:
        for number, overlap in changed:
            overlaps[number] = overlap
            ranking.rank(number, number, {98: overlap, 99: overlap})
        expected = min(overlaps, key=lambda n: (-overlaps[n], n))
        assert ranking.pop() == expected
        del overlaps[expected]
