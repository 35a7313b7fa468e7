import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw.retrieval.inverted_file import InvertedFile
from loop_closure_bovw.retrieval.kmeans import cluster_centres
from loop_closure_bovw.retrieval.vocabulary import BRANCHES, Vocabulary

SLOTS, STRIDE = 12, 40
seeds = st.integers(0, 2**32 - 1)


def binary(rng, count):
    return rng.integers(2**64, size=(count, 4), dtype=np.uint64)


def insert(index, slot, descriptors):
    index.split_full(index.add({slot: descriptors}))


def similarities(index, descriptors):
    slots, values = index.query(descriptors, index.vocabulary.words(descriptors))
    return dict(zip(slots.tolist(), values.tolist(), strict=True))


def dense_similarities(vocabulary, held, query, scoring):
    """Of the keyframes that share a word with the query, straight from the definition."""
    nodes = len(vocabulary.centres)
    counts = np.array(
        [np.bincount(vocabulary.words(d), minlength=nodes) for d in [*held.values(), query]]
    )
    holders = (counts[:-1] > 0).sum(axis=0)
    idf = np.log(len(held) / np.where(holders, holders, len(held)))
    *vectors, wanted = counts / counts.sum(axis=1, keepdims=True) * idf
    result = {}
    for slot, vector, own in zip(held, vectors, counts, strict=False):
        scale = np.linalg.norm(vector) * np.linalg.norm(wanted)
        cosine = vector @ wanted / scale if scale else 0
        if own @ counts[-1]:
            result[slot] = (
                cosine if scoring == "cosine" else 1 / (1 + np.linalg.norm(vector - wanted))
            )
    return result


@given(seeds, st.sampled_from(["cosine", "l2"]), st.lists(st.integers(0, SLOTS - 1), max_size=40))
def test_exact_scores_follow_the_definition_through_inserts_splits_and_removals(
    seed, scoring, slots
):
    rng, held = np.random.default_rng(seed), {}
    pool, index = binary(rng, 150), InvertedFile(Vocabulary(60, True), SLOTS, STRIDE, scoring, 24)
    for slot in slots:
        if slot in held:
            index.remove(slot)
            del held[slot]
        else:
            held[slot] = rng.choice(pool, rng.integers(1, STRIDE + 1))
            insert(index, slot, held[slot])
        if held:
            query = rng.choice(pool, 30)
            expected = dense_similarities(index.vocabulary, held, query, scoring)
            assert similarities(index, query) == pytest.approx(expected, abs=1e-6)
    assert all((index.descriptors(slot) == held[slot]).all() for slot in held)


def test_the_known_answer():
    histograms = [[5, 2, 1, 0, 0], [4, 0, 1, 1, 0], [3, 1, 1, 0, 2], [1, 2, 1, 0, 0]]
    centres, vocabulary = binary(np.random.default_rng(0), BRANCHES), Vocabulary(1, True)
    vocabulary.extend(np.array([0]), centres)
    index = InvertedFile(vocabulary, 4, STRIDE, "cosine", None)
    images = [centres[:5].repeat(histogram, axis=0) for histogram in histograms]
    for slot, image in enumerate(images):
        insert(index, slot, image)

    assert similarities(index, images[0])[3] == pytest.approx(1)
    assert similarities(index, centres[[0, 2]]) == dict.fromkeys(range(4), 0)


@given(seeds)
def test_every_keyframe_stays_retrievable_as_words_split(seed):
    rng = np.random.default_rng(seed)
    index = InvertedFile(Vocabulary(60, True), SLOTS, STRIDE, word_size=20)
    keyframes = [binary(rng, STRIDE) for _ in range(SLOTS)]
    for slot, descriptors in enumerate(keyframes):
        insert(index, slot, descriptors)
    assert index.vocabulary.split_count > 3
    for slot, descriptors in enumerate(keyframes):
        scores = similarities(index, descriptors)
        assert max(scores, key=scores.get) == slot


def test_a_nearer_descriptor_gives_a_stronger_vote():
    index, query = InvertedFile(Vocabulary(1, True), 4, 4), binary(np.random.default_rng(0), 1)
    for slot, flipped in enumerate((0, 2, 6, 12)):
        insert(index, slot, query ^ np.uint64(2**flipped - 1))
    insert_order = sorted(similarities(index, query).items())
    values = np.array([value for _, value in insert_order])
    assert values / values[0] == pytest.approx(np.exp(-0.5 * (np.array([0, 8, 24, 48]) / 24) ** 2))


def test_a_word_of_identical_descriptors_does_not_split():
    index = InvertedFile(Vocabulary(5, True), SLOTS, STRIDE, word_size=20)
    same = binary(np.random.default_rng(0), 1).repeat(STRIDE, axis=0)
    for slot in range(SLOTS):
        insert(index, slot, same)
    assert index.vocabulary.word_count == 1
    assert (index.descriptors(5) == same).all()


def test_binary_centres_are_the_majority_of_their_clusters():
    rng = np.random.default_rng(0)
    truth = binary(rng, 4)
    flips = binary(rng, 120) & binary(rng, 120) & binary(rng, 120) & binary(rng, 120)
    centres = cluster_centres(truth.repeat(30, axis=0) ^ flips, 4, 1, False)
    assert sorted(centres.tolist()) == sorted(truth.tolist())
