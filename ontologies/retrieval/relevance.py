"""How well a text answers a query, by its words and by its meaning."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ontologies.retrieval.words import bm25

WORDS_SHARE = 0.3
UNRELATED = 0.15
"""Texts that have nothing to do with each other are about this similar."""


@dataclass(frozen=True)
class Scale:
    """Puts both measures between 0 and 1, relative to the best of one query's candidates."""

    weights: Mapping[str, float]
    mean_length: float
    best_words: float
    best_similarity: float | None

    @classmethod
    def of(
        cls, weights: Mapping[str, float], texts: list[Counter[str]], similarities: list[float]
    ) -> "Scale":
        mean = sum(counts.total() for counts in texts) / max(len(texts), 1) or 1
        best = max((bm25(weights, counts, counts.total() / mean) for counts in texts), default=0)
        return cls(weights, mean, best or 1, max(similarities, default=None))

    def relevance(self, counts: Counter[str], similarity: float | None) -> float:
        words = min(bm25(self.weights, counts, counts.total() / self.mean_length) / self.best_words, 1)
        if similarity is None or self.best_similarity is None:
            return words
        meaning = max(similarity - UNRELATED, 0) / max(self.best_similarity - UNRELATED, UNRELATED)
        return WORDS_SHARE * words + (1 - WORDS_SHARE) * min(meaning, 1)
