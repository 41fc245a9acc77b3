"""The span-ranking network: one half proposes mentions, and the other scores their antecedents.

Each half is exported as it stands, so neither may branch on its input.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from retr.tasks.coref.spans import DOCUMENT, FIRST, LAST, LAST_WORD, SENTENCE, SPEAKER, TEXT

IMPOSSIBLE = -1e4
ANTECEDENTS = 40

_WORD, _END, _SPAN, _SMALL = 384, 256, 384, 128
_DROPOUT = 0.3
_MENTION_EDGES = (2, 3, 4, 5, 8, 16, 32, 64, 128, 256)
_SENTENCE_EDGES = (1, 2, 3, 5, 10, 20)
_WIDTH_EDGES = (1, 2, 3, 4, 7, 15)
_MATCHES = 3  # The same text, the same last word, and one inside the other.


def _buckets(distances: Tensor, edges: tuple[int, ...]) -> Tensor:
    """Cumulative, so that a rare distance shares what its neighbours have learnt."""
    return (distances[..., None] >= torch.tensor(edges, device=distances.device)).float()


def _layer(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.GELU(), nn.Dropout(_DROPOUT))


class Proposer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, max_width: int, genres: int) -> None:
        super().__init__()
        self.norm = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Dropout(0.1))
        self.convention, self.genre = nn.Embedding(2, width), nn.Embedding(genres + 1, width)
        nn.init.normal_(self.convention.weight, std=0.3)
        nn.init.zeros_(self.genre.weight)
        self.word = nn.Linear(width, _WORD)
        self.first = nn.Sequential(_layer(width, _END), nn.Linear(_END, _END + 1))
        self.last = _layer(width, _END)
        self.last_alone = nn.Linear(_END, 1)
        self.by_width = nn.Parameter(-4 - torch.arange(1.0, max_width + 1).log())

    def forward(self, states: Tensor, conventions: Tensor, genres: Tensor) -> tuple[Tensor, Tensor]:
        """A vector for each word; and by first word and width less one, the logit that the span is a mention."""
        states = self.norm(states) + self.convention(conventions) + self.genre(genres)
        first, last = self.first(states), self.last(states)
        pairs = first[:, :_END] @ last.T / 4 + first[:, _END:] + self.last_alone(last).T
        count, device = states.shape[0], states.device
        lasts = torch.arange(count, device=device)[:, None] + torch.arange(len(self.by_width), device=device)
        padded = functional.pad(pairs, (0, len(self.by_width)))
        return self.word(states), padded.gather(1, lasts) + self.by_width


class Linker(nn.Module):  # type: ignore[misc]
    def __init__(self, max_width: int, *, refine: bool) -> None:
        super().__init__()
        self.max_width = max_width
        self.head_weight = nn.Linear(_WORD, 1)
        self.span = _layer(3 * _WORD + len(_WIDTH_EDGES), _SPAN)
        self.mention = nn.Sequential(_layer(_SPAN, _SMALL), nn.Linear(_SMALL, 1))
        self.coarse = nn.Linear(_SPAN, _SPAN)
        self.coarse_facts = nn.Parameter(torch.tensor([2.0, 1.0, -2.0, -0.5]))
        self.anaphor, self.antecedent = nn.Linear(_SPAN, _SPAN), nn.Linear(_SPAN, _SPAN, bias=False)
        self.pair = nn.Linear(_SPAN + len(_MENTION_EDGES) + len(_SENTENCE_EDGES) + _MATCHES + 2, _SPAN, bias=False)
        self.fine = nn.Sequential(nn.GELU(), nn.Dropout(_DROPOUT), _layer(_SPAN, _SMALL), nn.Linear(_SMALL, 1))
        self.gate = nn.Linear(2 * _SPAN, _SPAN) if refine else None

    def forward(self, words: Tensor, facts: Tensor, proposed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each span: the logit that it is a mention, its best antecedents, and their scores. None scores 0."""
        return self.scores(words, facts, proposed)[:3]

    def scores(self, words: Tensor, facts: Tensor, proposed: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As `forward`, and the coarse score of every pair."""
        spans = self._represent(words, facts[:, FIRST], facts[:, LAST])
        mentions = proposed + self.mention(spans)[:, 0]
        order = torch.arange(spans.shape[0], device=spans.device)
        coarse = self._coarse(spans, facts, functional.logsigmoid(mentions), order[:, None] - order)
        # Padded, so that there are always enough to choose from.
        best, antecedents = functional.pad(coarse, (0, ANTECEDENTS), value=IMPOSSIBLE).topk(ANTECEDENTS)
        antecedents = torch.minimum(antecedents, order[:, None])
        features = self._features(facts[:, None], facts[antecedents], order[:, None] - antecedents)
        scores = best + self._fine(spans, antecedents, features)
        if self.gate is not None:  # Each span takes in what it probably refers to, and is scored again.
            chances = functional.pad(scores, (1, 0)).softmax(1)[..., None]
            expected = chances[:, 0] * spans + (chances[:, 1:] * functional.embedding(antecedents, spans)).sum(1)
            spans = torch.lerp(spans, expected, self.gate(torch.cat([spans, expected], 1)).sigmoid())
            scores = best + self._fine(spans, antecedents, features)
        return mentions, antecedents, scores, coarse

    def _represent(self, words: Tensor, first: Tensor, last: Tensor) -> Any:
        positions = first[:, None] + torch.arange(self.max_width, device=words.device)
        inside = functional.embedding(torch.minimum(positions, last[:, None]), words)
        weights = self.head_weight(inside).masked_fill((positions > last[:, None])[..., None], IMPOSSIBLE).softmax(1)
        head = (weights * inside).sum(1)
        return self.span(torch.cat([inside[:, 0], inside[:, -1], head, _buckets(last - first, _WIDTH_EDGES)], 1))

    def _coarse(self, spans: Tensor, facts: Tensor, likelihoods: Tensor, distances: Tensor) -> Any:
        one, other = facts[:, None], facts[None]
        scores = self.coarse(spans) @ spans.T / 4 + likelihoods[:, None] + likelihoods
        for number, feature in enumerate([*self._matches(one, other), distances.clamp(min=1).float().log()]):
            scores = scores + self.coarse_facts[number] * feature
        return scores.masked_fill((distances <= 0) | (one[..., DOCUMENT] != other[..., DOCUMENT]), IMPOSSIBLE)

    def _matches(self, one: Tensor, other: Tensor) -> list[Tensor]:
        same = [one[..., column] == other[..., column] for column in (TEXT, LAST_WORD)]
        return [match.float() for match in (*same, one[..., LAST] <= other[..., LAST])]

    def _features(self, one: Tensor, other: Tensor, distances: Tensor) -> Tensor:
        are_known = (one[..., SPEAKER] != 0) & (other[..., SPEAKER] != 0)
        is_same = one[..., SPEAKER] == other[..., SPEAKER]
        flags = [*self._matches(one, other), (are_known & is_same).float(), (are_known & ~is_same).float()]
        sentences = _buckets(one[..., SENTENCE] - other[..., SENTENCE], _SENTENCE_EDGES)
        return torch.cat([_buckets(distances, _MENTION_EDGES), sentences, torch.stack(flags, -1)], -1)

    def _fine(self, spans: Tensor, antecedents: Tensor, features: Tensor) -> Any:
        products = spans[:, None] * functional.embedding(antecedents, spans)
        # One layer over [anaphor, antecedent, product, features], with each span's share worked out only once.
        alone = self.anaphor(spans)[:, None] + functional.embedding(antecedents, self.antecedent(spans))
        return self.fine(alone + self.pair(torch.cat([products, features], -1)))[..., 0]
