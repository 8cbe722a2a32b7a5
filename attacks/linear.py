from collections.abc import Sequence

from veilbench.plugins.attacker import Attacker, Lesson
from veilbench.plugins.defense import Scorer


class Linear(Attacker):
    """Logistic regression, held back by early stopping."""

    name = "linear"

    def fit_many(self, lessons: Sequence[Lesson]) -> list[Scorer]:
        from veilbench.training.classifier import Recipe, fit_classifiers

        def recipe(lesson: Lesson) -> Recipe:
            # Adam moves every weight at once, so a wide input needs smaller steps.
            rate = 0.15 / lesson.values.shape[1] ** 0.7
            return Recipe((), learning_rate=rate, weight_decay=0, rounds=40, patience=5)

        return fit_classifiers(lessons, recipe)
