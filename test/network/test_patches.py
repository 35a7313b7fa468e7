import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw.network.evidence import fit_patches
from loop_closure_bovw.network.matching import REACH, match_patches
from loop_closure_bovw.network.patches import BITS, MAX_PATCHES, Background, Patches, grid_of


def tokens_of(seed, grid=(18, 14)):
    return np.random.default_rng(seed).normal(size=(*grid[::-1], BITS)).astype(np.float32)


def bits_apart(a, b):
    return np.unpackbits((a.descriptors ^ b.descriptors).view(np.uint8), axis=1).sum(axis=1).mean()


@given(st.integers(64, 4000), st.floats(1 / 12, 12))
def test_a_grid_has_nearly_square_patches(width, aspect):
    columns, rows = grid_of(width, height := round(width * aspect))
    assert 0.93 * MAX_PATCHES <= columns * rows <= MAX_PATCHES
    assert 0.75 < (width / columns) / (height / rows) < 1.33


@given(st.integers(0, 99), st.floats(0, 1))
def test_patches_come_back_from_their_bytes(seed, share):
    allowed = np.random.default_rng(seed).random((16, 16)) < share
    made = Background().patches(tokens_of(seed, (16, 16)), allowed)
    back = Patches.from_bytes(made.to_bytes())
    assert back.grid == made.grid
    assert np.array_equal(back.places[:, ::-1], np.argwhere(allowed))
    assert np.array_equal(back.descriptors, made.descriptors)
    assert np.array_equal(back.appearance, made.appearance)


def test_unsound_bytes_are_refused():
    data = Background().patches(tokens_of(0)).to_bytes()
    for bad in (b"", data[:-1], data + b"0", b"\0\0" + data[2:], data[:6] + b"\xff" + data[7:]):
        with pytest.raises(ValueError, match="do not fit"):
            Patches.from_bytes(bad)


def test_the_background_takes_away_what_all_views_share():
    shared, background = 2 * tokens_of(99), Background()
    assert bits_apart(*(background.patches(shared + tokens_of(n)) for n in (50, 51))) < 60
    for seed in range(30):
        background = background.including(shared + tokens_of(seed))
    assert bits_apart(*(background.patches(shared + tokens_of(n)) for n in (50, 51))) > 115


def test_a_sudden_change_of_light_turns_the_appearance_and_not_the_descriptors():
    background, view, light = Background().including(tokens_of(0)), tokens_of(1), tokens_of(2)[0, 0]
    day, night = background.patches(view + light), background.patches(view - light)
    assert bits_apart(day, night) < 1
    assert np.corrcoef(day.appearance, night.appearance)[0, 1] < -0.9


def test_the_background_starts_again_for_another_shape_of_image():
    background = Background().including(tokens_of(0)).including(tokens_of(1))
    wide = tokens_of(2, (28, 9))
    assert bits_apart(background.patches(wide), Background().patches(wide)) == 0
    assert background.including(wide).views == 1


@given(st.integers(0, 99), st.integers(-3, 3), st.floats(0.3, 1))
def test_matching_agrees_with_plain_numpy(seed, shift, share):
    scene, allowed = tokens_of(seed), np.random.default_rng(seed).random((14, 18)) < share
    query = Background().patches(np.roll(scene, shift, 1) + 3 * tokens_of(seed + 100), allowed)
    other = Background().patches(scene[:, :16])
    different = (query.descriptors[:, None] ^ other.descriptors).view(np.uint8)
    gaps = np.unpackbits(different, axis=2).sum(axis=2)
    pairs = np.array([(i, j) for i, j in enumerate(gaps.argmin(1)) if gaps[:, j].argmin() == i])
    here = query.places[pairs[:, 0]]
    moved = other.places[pairs[:, 1]] - here
    near, alike = (np.abs(a[:, None] - a).max(axis=2) for a in (here, moved))
    found = match_patches(query, other)
    assert np.array_equal(found.pairs, pairs)
    assert np.array_equal(found.distances, gaps[tuple(pairs.T)])
    agreeing = ((near <= REACH) & (alike <= 1)).sum(axis=1) - 1
    assert found.agreement == pytest.approx(agreeing / len(query))


def test_a_reflection_does_not_pass_ransac():
    views = [Background().patches(t) for t in (tokens_of(0), tokens_of(0), tokens_of(0)[:, ::-1])]
    same, mirrored = (
        fit_patches((views[0], other), ((320, 240),) * 2, match_patches(views[0], other), 1)
        for other in views[1:]
    )
    assert (same.inliers, same.area, same.change) == (252, 1, 0)
    assert mirrored.inliers == 0
