"""The LSTM of both papers."""

import torch
from torch import Tensor, nn

from veilbench.models.encoders.sequences.inputs import UNKNOWN
from veilbench.models.encoders.sequences.network import Reader
from veilbench.models.encoders.sequences.padding import Padded


class Recurrent(Reader):
    """The last state or an attended mean of the states, joined to a learned vector for the item.

    An LSTM only looks back, so the padding after a row cannot reach its states.
    """

    def __init__(
        self,
        tokens: int,
        columns: int,
        embedding: int,
        units: int,
        attends: bool,
        word_dropout: float = 0.0,
        items: int = 0,
        item_size: int = 0,
    ) -> None:
        super().__init__()
        self.columns, self.word_dropout = columns, word_dropout
        self.embed = _small_embedding(tokens, embedding)
        self.lstm = nn.LSTM(embedding + columns, units, batch_first=True)
        # Memories of every span from the start (Tallec and Ollivier 2018). With the usual
        # biases, the last state knows little but the last few steps.
        spans = torch.empty(units).uniform_(1, 60).log()
        self.lstm.get_parameter("bias_hh_l0").data[: 2 * units] = torch.cat([-spans, spans])
        self.weigh = (
            nn.Sequential(nn.Linear(units, units), nn.Tanh(), nn.Linear(units, 1, bias=False))
            if attends
            else None
        )
        self.item = _small_embedding(items, item_size) if items and item_size else None
        self.width = units + (item_size if items else 0)

    def _states(self, batch: Padded) -> Tensor:
        tokens = batch.tokens
        if self.training and self.word_dropout:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(dropped, UNKNOWN)
        steps = torch.cat([self.embed(tokens), batch.values[..., : self.columns]], dim=2)
        states: Tensor = self.lstm(steps)[0]
        return states

    def _weights(self, weigh: nn.Module, states: Tensor, mask: Tensor) -> Tensor:
        scores: Tensor = weigh(states)[..., 0]
        return scores.masked_fill(~mask, -torch.inf).softmax(1)

    def attention(self, batch: Padded) -> Tensor | None:
        if self.weigh is None:
            return None
        return self._weights(self.weigh, self._states(batch), batch.mask)

    def forward(self, batch: Padded) -> Tensor:
        states = self._states(batch)
        if self.weigh is None:
            vectors = states[torch.arange(len(states)), batch.mask.sum(1) - 1]
        else:
            vectors = (self._weights(self.weigh, states, batch.mask)[..., None] * states).sum(1)
        if self.item is None:
            return vectors
        return torch.cat([vectors, self.item(batch.values[:, 0, -1].long())], dim=1)


def _small_embedding(count: int, size: int) -> nn.Embedding:
    """A rare token moves little, so its random start would otherwise stay as noise."""
    embedding = nn.Embedding(count, size)
    nn.init.normal_(embedding.weight, std=0.1)
    return embedding
