from collections.abc import Sequence

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer

MOST_RAMPS = 160
# With more rows than this, a batch can be larger.
LARGE = 15_000


class Mlp(Attacker):
    """A neural network with piecewise-linear inputs, dropout and early stopping."""

    name = "mlp"
    redundant_views = ("as-is",)
    is_slow = tends_to_counts = True

    def fit_many(self, lessons: Sequence[Lesson]) -> list[Scorer]:
        from veilbench.models.classifier import Recipe, fit_classifiers

        def recipe(lesson: Lesson) -> Recipe:
            bins = min(16, MOST_RAMPS // lesson.values.shape[1])
            return Recipe(
                layers=_layers(lesson),
                learning_rate=0.005,
                weight_decay=0.1,
                bins=bins if bins > 3 else 0,
                dropout=0.2,
                batch=512 if len(lesson.values) > LARGE * lesson.draws else 256,
            )

        return fit_classifiers(lessons, recipe)


def _layers(lesson: Lesson) -> tuple[int, ...]:
    if lesson.classes <= 10:
        return (64, 32)
    # With many classes, one wide layer scores as well as two, and gets there sooner.
    return (64,) if lesson.effort < 1 else (128,)
