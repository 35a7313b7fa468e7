import pytest
from support import ROOT

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.config import PARAMETERS
from loop_closure_bovw.config.files import load_config, params_text


def loaded(tmp_path, text, *settings):
    (tmp_path / "params.yaml").write_text(text)
    return load_config(tmp_path / "params.yaml", settings)


def test_the_shipped_default_file_is_what_bovw_params_prints():
    assert (ROOT / "config/default.yaml").read_text() == params_text(Config())


@pytest.mark.parametrize("name", ["rgbd", "stereo", "several_cameras"])
def test_the_shipped_examples_load(name):
    assert load_config(ROOT / f"config/{name}.yaml").changed()


def test_a_written_file_reads_back(tmp_path):
    config = Config(mask_file='a "b": #c é', cameras=("x", "y"), min_confidence=1e-5)
    assert loaded(tmp_path, params_text(config)) == config


def test_set_beats_our_section_which_beats_the_shared_one(tmp_path):
    text = """
/robot/loop_closure: {ros__parameters: {min_inliers: 20, max_features: 500}}
/**: {ros__parameters: {min_inliers: 10, min_confidence: 1, use_sim_time: true}}
slam: {ros__parameters: {max_candidates: 9, anything: 1}}
"""
    changed = loaded(tmp_path, text, "max_features=600").changed()
    assert changed == {"min_confidence": 1.0, "min_inliers": 20, "max_features": 600}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_confidense: 0.5", "'min_confidense'; the nearest is min_confidence"),
        ("min_confidence: 2", "min_confidence must be between 0.0 and 1.0"),
        ("min_confidence: .nan", "min_confidence must be between"),
        ("min_inliers: true", "min_inliers must be a whole number"),
        ("features: surf", "one of learned, orb, sift"),
        ("a: [1,\nb: }", "line 2: broken YAML"),
        ("- 1", "name: value"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(BovwError, match=message):
        loaded(tmp_path, text)


def test_every_number_has_a_range():
    numbers = [p for p in PARAMETERS.values() if type(p.default) in (int, float)]
    assert all(p.limits[0] <= p.default <= p.limits[1] for p in numbers)
