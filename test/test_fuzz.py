"""A few cases of what benchmarks/fuzz.py runs by the thousand."""

import damage
import fuzzing
import pytest

CASES = {"map_1_bytes": 6, "map_1_values": 8, "map_2_bytes": 8, "frame": 16, "fleet_frame": 16}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", fuzzing.TARGETS, ids=lambda target: target.__name__)
def test_damaged_input_is_refused_or_harmless(target, tmp_path):
    cases = map(damage.random_case, range(CASES.get(target.__name__, 50)))
    assert {fuzzing.try_case(target, case, tmp_path) for case in cases} == {True, False}
