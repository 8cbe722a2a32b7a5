"""The paper's grid, on each of its four sets of viewings."""

from collections.abc import Callable

from ..experiments import UNDEFENDED, Experiment, Trial

ALPHAS = (0, 0.25, 0.5, 0.75, 1)
SIZES = (2, 4, 9, 15)
EPSILONS = (1e3, 1e4, 1e5, 1e6, 1e7)
# The paper gives no setting for its Figure 2. This is the only one that its text names.
NAMED_SIZE, NAMED_ALPHA = 9, 0.5
LAST_STATE, ATTENTION = "lstm", "lstm-attention"
TASK, SECRET = "cfa", "student"


def laplace(epsilon: float, encoder: str | None = None) -> Trial:
    return Trial("laplace", {"bounds": "observed", "epsilon": epsilon}, encoder)


def gan(alpha: float, size: int = NAMED_SIZE) -> Trial:
    return Trial("gan", {"size": size, "alpha": alpha})


def gan_on_events(alpha: float, encoder: str) -> Trial:
    return Trial("gan", {"alpha": alpha}, encoder)


NAMED_GAN, STRONGEST_NOISE = gan(NAMED_ALPHA), laplace(EPSILONS[0])
NOISE_CURVE = tuple(map(laplace, EPSILONS))
# For a course of events, the encoder `mlp` reads its nine features.
NOISE_ON_FEATURES = tuple(laplace(epsilon, "mlp") for epsilon in EPSILONS)
# The paper gives the video to its LSTM alone. These get it too, so that only the inputs differ.
GAN_ON_FEATURES = tuple(Trial("gan", {**gan(a).settings, "context": True}, "mlp") for a in ALPHAS)


def events_curve(encoder: str) -> tuple[Trial, ...]:
    return tuple(gan_on_events(alpha, encoder) for alpha in ALPHAS)


def experiments(has: Callable[[str], bool]) -> list[Experiment]:
    """For Figures 2, 3, 4 and 5."""
    overall = (UNDEFENDED, STRONGEST_NOISE, NAMED_GAN)
    grid = (UNDEFENDED, *NOISE_CURVE, *(gan(alpha, size) for size in SIZES for alpha in ALPHAS))
    if has("mooc"):
        tables = [
            Experiment("mooc-all", "mooc-all", overall, 5),
            Experiment("mooc", "mooc", grid, 5),
        ]
    else:
        made_up, everyone = "a simulated course", {"least_videos": 2}
        tables = [
            Experiment("all of mooc-sim (simulated)", "mooc-sim", overall, 1, everyone, made_up),
            Experiment("mooc-sim (simulated)", "mooc-sim", grid, stand_in=made_up),
        ]
    return [*tables, _events(7, 9), _events(3, 15)]


def _events(least: int, most: int) -> Experiment:
    return Experiment(
        f"{least} to {most} simulated events",
        "clicks-sim",
        (*NOISE_ON_FEATURES, *GAN_ON_FEATURES, *events_curve(LAST_STATE), *events_curve(ATTENTION)),
        settings={"least_events": least, "most_events": most},
        stand_in="simulated events (the real ones are not public)",
    )
