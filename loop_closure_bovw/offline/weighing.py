"""A candidate's evidence as the decision weighs it. Names and weights come from recognition/."""

from collections.abc import Mapping
from typing import NamedTuple

from ..geometry.evidence import FLOW
from ..network.evidence import PatchEvidence
from ..outcome import Candidate
from ..recognition.confidence import TERMS, Terms, Weights, probability, weighed
from ..recognition.patch_verification import terms_of

SURE = 0.9  # a chance from which the least of a model is not called weak
TITLES = {
    "alone": "The two views on their own",
    "along": "As the next match of a revisit",
    "network": "The network's patches in this view",
}


class Weighing(NamedTuple):
    """By one model, whose confidence is the product of the chances."""

    chances: dict[str, float]  # that each innocent explanation is ruled out
    values: dict[str, float]  # of each term: as measured if the evidence has it, or as weighed


class Scales:
    """The models of TITLES, each with a weight per explanation and term."""

    def __init__(self, weights: Weights, patch_weights: Terms) -> None:
        self._weights: Weights = {**weights, "network": {"another place": patch_weights}}
        self.models: dict[str, dict[str, dict[str, float]]] = {
            model: {
                explanation: {term: weight for term, weight in own.items() if term != "bias"}
                for explanation, own in explanations.items()
            }
            for model, explanations in self._weights.items()
        }

    def terms(self, model: str) -> list[str]:
        return list(dict.fromkeys(term for own in self.models[model].values() for term in own))

    def weigh(self, candidate: Candidate) -> Mapping[str, Weighing]:
        """By each model that has judged it. None has if geometry refused it, or it was followed."""
        evidence = candidate.evidence
        if candidate.refusal or evidence.model == FLOW:
            return {}
        judged: dict[str, Terms | None]
        if isinstance(evidence, PatchEvidence):
            judged = {"network": terms_of(evidence)}
        else:
            alone = {name: term(evidence) for name, term in TERMS.items()}
            judged = {"alone": alone, "along": candidate.along}
        return {
            model: Weighing(
                {n: probability(weighed(own, terms)) for n, own in self._weights[model].items()},
                {name: float(getattr(evidence, name, terms[name])) for name in self.terms(model)},
            )
            for model, terms in judged.items()
            if terms
        }


def counts_text(candidate: Candidate) -> str:
    """What matching and RANSAC found, in a sentence or two."""
    evidence = candidate.evidence
    if evidence.prefiltered:
        return f"{evidence.matches} of the strongest corners match."
    if evidence.model == FLOW:
        return f"Optical flow follows {evidence.inliers} of {evidence.matches} sampled inliers."
    kind = "patches" if isinstance(evidence, PatchEvidence) else "corners"
    if evidence.model == "none":
        return f"{evidence.matches} {kind} match."
    text = f"{evidence.matches} {kind} match, with {evidence.inliers} inliers ({evidence.model})."
    if isinstance(evidence, PatchEvidence):
        text += (
            f" Their support is {evidence.support:.2f}, and that of other places "
            f"{evidence.rival:.2f}. Keyframes matched in order: {evidence.run}."
        )
    return text
