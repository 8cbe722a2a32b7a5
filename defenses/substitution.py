"""PASS: each row is replaced by one from a fixed pool, drawn at random (Chen et al. 2025).

The probabilities are a softmax over the cosine similarities of learned embeddings (their Equation
2). The loss has their three terms (Equations 4, 6 and 8) and their default weights, and there is no
adversary. Ours differs from the paper as follows.

- Their pool is 4,096 rows of the training data, which a release would publish. Ours holds means
  over several people, so it is smaller. A pool row has the class frequencies of the rows behind it.
- Their networks read images and signals. Ours is a small MLP on the undefended vectors' ranks.
- Each pool row's embedding starts at the network's embedding of that row, and a batch is large
  enough to hold many rows of each class of a secret.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from veilbench.core.defense import Curve, Defense, Rows, along
from veilbench.core.parallel import threads_limited
from veilbench.core.release import ReleaseFunction
from veilbench.models.frozen import FrozenMlp
from veilbench.models.seeded_mlp import SeededMlp
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.codebooks import means_over_people, shared_clusters, supported_count
from veilbench.stats.preprocessing import MissingValues, RankProjection

if TYPE_CHECKING:
    from torch import Tensor

HIDDEN_SIZE, EMBEDDING_SIZE = 64, 32
TASK_DISTANCE = 3
# The entropy of a class's choices is underestimated from few rows, which rewards mere noise.
MIN_BATCH, ROWS_PER_CLASS, MAX_BATCH = 512, 20, 8192
# The pool's probabilities are computed for this many rows at a time.
ROWS_PER_BLOCK = 4096


class Pass(Defense):
    """Releases a typical row in place of each row, drawn so that it says little of the secrets."""

    name = "pass"
    paper = "Chen et al. 2025"
    version: ClassVar = 2
    keeps_columns = stores_cut_points = True
    grid = (
        *({"general": each, "task": 0} for each in (0.3, 0.35, 0.4, 0.45, 0.5, 0.7)),
        *along("general", 0.2, 0.4),
    )

    general: float = Field(0.2, ge=0, le=1000)
    """Weight of a sure choice for each row, which serves unseen tasks. The paper calls it μ."""
    task: float = Field(1.0, ge=0, le=1000)
    """Weight of choosing a row that has the same answer to each task. The paper calls it λ."""
    pool: int = Field(128, ge=2, le=4096)
    """The most rows in the pool."""
    temperature: float = Field(0.01, gt=0, le=100)
    """Divides the cosine similarities."""
    size: int = Field(64, ge=1, le=4096)
    """Wider rows reach the network as this many principal axes."""
    steps: int = Field(1500, ge=1, le=1_000_000)
    """Steps of Adam. The leak falls late in training, so too few steps leave much of it."""
    learning_rate: float = Field(0.003, gt=0, le=1)
    least_people: int = Field(5, ge=1, le=1_000_000)
    """Each pool row is the mean of at least this many people, so that it is nobody's own row."""

    @classmethod
    def curves(cls, task_width: int) -> list[Curve]:
        for_any_task = along("general", 0.1, 0.2, 0.3, 0.35, 0.4, 0.5, 0.7, task=0)
        return [along("general", 0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.7), for_any_task]

    def fit(self, rows: Rows) -> ReleaseFunction:
        # torch is loaded first, because `threads_limited` acts only on loaded libraries.
        import torch  # noqa: F401

        person = rows.people_for_means(self.least_people)
        project = RankProjection.fit(rows.values, np.zeros_like(person), self.size)
        points, values = project(rows.values), MissingValues.unmarked(rows.values)(rows.values)
        # A pool row should have one answer to each task, as a real row has.
        answers = [TASK_DISTANCE * each.indicators() for each in rows.tasks if self.task]
        count = supported_count(self.pool, len(points), self.least_people)
        with threads_limited(1):
            clustered = np.hstack([points, *answers])
            codes = shared_clusters(clustered, person, count, self.least_people, rows.rng)
            network, embeddings = self._train(points, codes, person, rows)
        pool = means_over_people(values, codes, person)
        return Substitution(project, network, embeddings, self.temperature, pool)

    def _train(
        self, points: Floats, codes: Ints, person: Ints, rows: Rows
    ) -> tuple[FrozenMlp, Floats]:
        """Returns the network that embeds a row, and the embeddings of the pool at unit length."""
        import torch
        from torch.nn.functional import normalize

        def pool_means(values: Floats) -> "Tensor":
            return torch.tensor(means_over_people(values, codes, person), dtype=torch.float32)

        secrets = [each for secret in rows.needed("secrets") for each in secret.questions()]
        tasks = [(each, pool_means(each.indicators())) for each in rows.tasks]
        inputs = torch.tensor(points, dtype=torch.float32)
        network = SeededMlp((points.shape[1], HIDDEN_SIZE, EMBEDDING_SIZE), rows.rng)
        embeddings = network(pool_means(points)).detach().requires_grad_()
        parameters = [*network.weights, *network.biases, embeddings]
        optimiser = torch.optim.Adam(parameters, self.learning_rate)
        wanted = ROWS_PER_CLASS * max(each.classes for each in secrets)
        batch_size = min(len(points), MAX_BATCH, max(MIN_BATCH, wanted))
        for _ in range(self.steps):
            batch = rows.rng.choice(len(points), batch_size, replace=False)
            cosines = normalize(network(inputs[batch])) @ normalize(embeddings).T
            # Probabilities below the smallest normal float would slow the processor manyfold.
            logs = (cosines / self.temperature).log_softmax(1).clamp(min=-30)
            choice = logs.exp()
            # The paper's weights grow with the numbers of secrets and tasks, as these means do.
            loss = -self.general * (choice * logs).sum(1).mean()
            for secret in secrets:
                loss = loss - entropy_given(choice, secret.values[batch]) / len(secrets)
            for task, answers in tasks:
                agreement = (choice @ answers)[np.arange(batch_size), task.values[batch]]
                weight = self.task * math.log(task.classes) / len(tasks)
                loss = loss - weight * (agreement + 1e-6).log().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return network.frozen(), normalize(embeddings).detach().double().numpy()


def entropy_given(choice: "Tensor", labels: Ints) -> "Tensor":
    """Returns the conditional entropy of the chosen pool row, given each row's class."""
    import torch

    _, classes, counts = torch.from_numpy(labels).unique(return_inverse=True, return_counts=True)
    sums = choice.new_zeros(len(counts), choice.shape[1]).index_add(0, classes, choice)
    entropy: Tensor = -torch.xlogy(sums, sums / counts[:, None]).sum() / len(labels)
    return entropy


@dataclass(frozen=True)
class Substitution:
    """Draws a row of the pool for each row. Equal draws are equal bit for bit."""

    project: RankProjection
    network: FrozenMlp
    embeddings: Floats
    temperature: float
    pool: Floats

    def __call__(self, values: Floats, rng: Rng) -> Floats:
        blocks = np.array_split(values, -(-len(values) // ROWS_PER_BLOCK))
        chosen = np.concatenate([self._choose(each, rng) for each in blocks])
        return np.asarray(self.pool[chosen])

    def _choose(self, values: Floats, rng: Rng) -> Ints:
        embedded = self.network(self.project(values))
        embedded /= np.linalg.norm(embedded, axis=1, keepdims=True).clip(1e-12)
        logits = embedded @ self.embeddings.T / self.temperature
        # The largest logit under Gumbel noise is a draw from the softmax.
        return np.asarray((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"substitution": Substitution}
