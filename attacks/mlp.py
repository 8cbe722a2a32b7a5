"""A multilayer perceptron attacker. This file chooses its size and its training settings."""

from collections.abc import Sequence

from veilbench.core.attacker import Attacker, Lesson
from veilbench.core.release import Scorer

# The piecewise-linear encoding adds at most this many features, over all columns.
MAX_ENCODED_FEATURES = 160
# With more distinct training rows than this, batches are twice as large.
MAX_ROWS_FOR_SMALL_BATCHES = 15_000


class Mlp(Attacker):
    """A neural network with piecewise-linear inputs, dropout and early stopping."""

    name = "mlp"
    redundant_views = ("as-is",)
    is_slow = True
    replaced_by_counting = True

    def fit_many(self, lessons: Sequence[Lesson]) -> list[Scorer]:
        from veilbench.models.mlp_classifier import MlpSettings, fit_classifiers

        def recipe(lesson: Lesson) -> MlpSettings:
            bins = min(16, MAX_ENCODED_FEATURES // lesson.values.shape[1])
            is_large = len(lesson.values) > MAX_ROWS_FOR_SMALL_BATCHES * lesson.draws
            return MlpSettings(
                layers=_hidden_layers(lesson),
                learning_rate=0.005,
                weight_decay=0.1,
                bins=bins if bins > 3 else 0,
                dropout=0.2,
                batch=512 if is_large else 256,
            )

        return fit_classifiers(lessons, recipe)


def _hidden_layers(lesson: Lesson) -> tuple[int, ...]:
    if lesson.classes <= 10:
        return (64, 32)
    # With many classes, one wide layer scores as well as two, and trains sooner.
    return (64,) if lesson.effort < 1 else (128,)
