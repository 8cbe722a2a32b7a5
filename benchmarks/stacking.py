"""Stacked training against one model at a time, with equal threads, batch size and steps."""

import argparse
import itertools
import math
import time
import warnings
from dataclasses import replace

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from torch import nn
from torch.nn.functional import cross_entropy

from veilbench.core.attacker import Lesson
from veilbench.core.parallel import cores, threads_limited
from veilbench.core.spec import RunSpec
from veilbench.defenses.gan import Gan
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.models.mlp_classifier import MlpSettings, fit_classifiers
from veilbench.runner.resolve import default_dataset, loader_of, resolve
from veilbench.stats.preprocessing import RankTransform

SIZES, ALPHAS, BATCH = (2, 4, 9, 15), (0, 0.25, 0.5, 0.75, 1), 128
ATTACKER_LAYERS = (100, 50)


def timed(work, device):
    started = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def mlp(*widths):
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*[part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())][:-1])


def plain_gan(gan, rows, device):
    values = torch.as_tensor(
        RankTransform.fit(rows.inputs.values)(rows.inputs.values), device=device
    )
    task, secret = (torch.as_tensor(e[0].values, device=device) for e in (rows.tasks, rows.secrets))
    encoder = mlp(values.shape[1], *gan.encoder_layers, gan.size).to(device)
    ally = mlp(gan.size, *gan.ally_layers, 2).to(device)
    adversary = mlp(gan.size, *gan.adversary_layers, rows.secrets[0].classes).to(device)
    own = torch.optim.Adam(encoder.parameters(), gan.learning_rate)
    heads = torch.optim.Adam([*ally.parameters(), *adversary.parameters()], gan.learning_rate)

    def losses(z, batch):
        return cross_entropy(ally(z), task[batch]), cross_entropy(adversary(z), secret[batch])

    for _ in range(gan.epochs):
        for batch in torch.randperm(len(values), device=device).split(BATCH):
            helped, hindered = losses(encoder(values[batch]), batch)
            own.zero_grad()
            (gan.alpha * helped - (1 - gan.alpha) * hindered).backward()
            nn.utils.clip_grad_norm_(encoder.parameters(), 5)
            own.step()
            with torch.no_grad():
                frozen = encoder(values[batch])
            for _ in range(gan.head_steps):
                heads.zero_grad()
                sum(losses(frozen, batch)).backward()
                heads.step()


def gan_flops(gan, rows):
    """Those of the matrix products. A backward pass is two of them, or one past frozen weights."""

    def weights(*widths):
        return sum(a * b for a, b in itertools.pairwise(widths))

    encoder = weights(rows.inputs.values.shape[1], *gan.encoder_layers, gan.size)
    heads = weights(gan.size, *gan.ally_layers, 2)
    heads += weights(gan.size, *gan.adversary_layers, rows.secrets[0].classes)
    steps = gan.epochs * math.ceil(len(rows.inputs) / BATCH)
    return 2 * BATCH * steps * (4 * encoder + (2 + 3 * gan.head_steps) * heads)


def peak_flops(device):
    square = torch.rand(side := 8192 if device == "cuda" else 1536, side, device=device)
    return 2 * side**3 / min(timed(lambda: square @ square, device) for _ in range(8))


def gans(cv, epochs, head_steps, device):
    def jobs(sizes, epochs):
        grid = itertools.product(sizes, ALPHAS)
        made = (Gan(size=s, alpha=a, epochs=epochs, head_steps=head_steps) for s, a in grid)
        return [job for gan in made for job in cv.fitting_inputs(gan)]

    Gan.fit_many(jobs([2], 1), cv.setup(""))
    plain_gan(*jobs([2], 1)[0], device)
    every = jobs(SIZES, epochs)
    stacked = timed(lambda: Gan.fit_many(every, cv.setup("")), device)
    plain = timed(lambda: [plain_gan(*job, device) for job in every], device)
    share = sum(gan_flops(*job) for job in every) / stacked / peak_flops(device)
    print(
        f"{len(every)} GANs, {head_steps=}: stacked {stacked:.1f} s, plain {plain:.1f} s, "
        f"{plain / stacked:.1f}×, at {share:.0%} of the matrix-multiply rate",
        flush=True,
    )


def attackers(cv, epochs, device):
    secret, lessons = cv.dataset.secrets[0], []
    for number, split in enumerate(cv.splits * 20):
        # A whole number of batches, so that both take the same steps.
        rows = split.known[: len(split.known) // (4 * BATCH) * 4 * BATCH]
        values = RankTransform.fit(raw := cv.dataset.inputs.values[rows])(raw)
        rising = itertools.count(-1e6)
        grade, rng = lambda scores, rising=rising: next(rising), np.random.default_rng(number)
        lessons.append(
            Lesson(
                values, secret.values[rows], secret.classes, values[:1], grade, rng, device=device
            )
        )
    recipe = MlpSettings(ATTACKER_LAYERS, 0.001, 0, batch=BATCH, rounds=epochs)
    fit_classifiers(lessons[:5], lambda lesson: replace(recipe, rounds=1))
    stacked = timed(lambda: fit_classifiers(lessons, lambda lesson: recipe), device)
    model = MLPClassifier(
        ATTACKER_LAYERS, batch_size=BATCH, max_iter=epochs, n_iter_no_change=10**6
    )
    with warnings.catch_warnings(action="ignore"):
        plain = timed(lambda: [model.fit(each.values, each.answers) for each in lessons], "cpu")
    print(
        f"{len(lessons)} MLP attackers: stacked {stacked:.1f} s, scikit-learn {plain:.1f} s, "
        f"{plain / stacked:.1f}×"
    )


def cross_validation(dataset, device):
    spec = RunSpec("gan", dataset=dataset)
    return CrossValidation(loader_of(spec).load(), resolve(spec), device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--head-steps", type=int, nargs="*", default=[1, 3])
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    cv = cross_validation(default_dataset(), options.device)
    print(f"{cv.dataset.name} on {options.device}, {options.threads} threads")
    with threads_limited(options.threads):
        for head_steps in options.head_steps:
            gans(cv, options.epochs, head_steps, options.device)
        attackers(cv, options.epochs, options.device)


if __name__ == "__main__":
    main()
