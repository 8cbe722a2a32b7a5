"""A defense with networks of its own: a contrastive projection, and adversaries."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

import veilbench


def adversary_loss(number, adversary, z, batch):
    return batch.secrets[number].cross_entropy(adversary(z))


class Contrast(veilbench.TorchDefense):
    """Releases vectors that cluster by the task's class, and leave each adversary unsure."""

    name = "contrast"

    strength: float = 1.0
    temperature: float = 0.2

    def networks(self, size, rows):
        # A bare module is trained with the encoder, on `loss`.
        networks = {"projection": nn.Linear(size, 16)}
        for number, secret in enumerate(rows.secrets):
            adversary = nn.Sequential(nn.Linear(size, 64), nn.ReLU(), nn.Linear(64, secret.classes))
            # A Head is trained on a loss of its own, here three times on each batch.
            networks[secret.name] = veilbench.Head(adversary, partial(adversary_loss, number), 3)
        return networks

    def loss(self, z, batch):
        # The supervised contrastive loss, in which the positives are other people's rows.
        projected = functional.normalize(batch.networks["projection"](z))
        is_other = batch.person[:, None] != batch.person
        similarity = (projected @ projected.T / self.temperature).masked_fill(~is_other, -1e4)
        task = batch.tasks[0].values
        is_positive = is_other & (task[:, None] == task)
        loss = -(similarity.log_softmax(1) * is_positive).sum() / is_positive.sum().clamp(min=1)
        for secret in batch.secrets:
            logits = batch.networks[secret.name](z)
            unsure = torch.broadcast_to(secret.frequencies, logits.shape)
            loss = loss + self.strength * secret.cross_entropy(logits, unsure)
        return loss


if __name__ == "__main__":
    quick = {"epochs": 3, "students": 20}
    print(veilbench.run(Contrast, "linear", dataset="mooc-sim", settings=quick, folds=1))
