import numpy as np
import pytest
from made_signals import tone

from veilbench.core.inputs import Signals
from veilbench.models.signal_vectors import summaries
from veilbench.stats.overlap import blocks_of_overlaps, overlapping_pairs
from veilbench.stats.signals import log_mel, summarise_audio, summarise_windows


def test_the_summary_of_a_sine_has_its_moments_and_its_frequency():
    wave = 3 + 2 * np.sin(2 * np.pi * np.arange(256) * 5 / 64)
    (summary,) = summarise_windows([wave[:, None]])
    mean, spread, skew, kurtosis, low, _, median, _, high = summary[:9]
    assert [mean, low, median, high] == pytest.approx([3, 1, 3, 5], abs=1e-6)
    assert [np.exp(spread), skew, np.expm1(kurtosis)] == pytest.approx([2**0.5, 0, 1.5], abs=1e-6)
    assert np.exp(summary[9:17]) == pytest.approx([0, 0, 0, 0, 1, 0, 0, 0], abs=1e-4)


@pytest.mark.parametrize("channels", [1, 3, 40])
def test_a_summary_is_finite_and_does_not_depend_on_the_other_windows(channels):
    rng = np.random.default_rng(0)
    windows = [rng.normal(size=(steps, channels)) for steps in (50, 1, 300, 50, 7)]
    windows[0][3, 0], windows[2][:, 0], windows[3][:], windows[4][0] = np.nan, np.nan, 5, np.inf
    together = summarise_windows(windows)
    assert np.isfinite(together).all()
    assert np.allclose(together, np.vstack([summarise_windows([each]) for each in windows]))


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_audio_has_the_same_pitch_and_loudest_band_at_any_rate(rate):
    assert np.exp(summarise_audio(tone(200, rate=rate), rate)[-6]) == pytest.approx(200, rel=0.02)
    bands, at_16k = (log_mel(tone(1000, rate=each), each).mean(0) for each in (rate, 16000))
    assert bands.argmax() == at_16k.argmax()
    assert bands.max() == pytest.approx(at_16k.max(), abs=0.05)
    assert np.isfinite(summarise_audio(np.zeros(3), rate)).all()


def test_shuffled_windows_are_grouped_along_their_recordings():
    rng = np.random.default_rng(0)
    recordings = rng.normal(size=(3, 440, 2))
    cuts = rng.permutation([(each, 10 * at) for each in range(3) for at in range(40)])
    windows = [recordings[each, start : start + 40] for each, start in cuts]
    pairs = overlapping_pairs(windows, np.zeros(120, int))
    whole = blocks_of_overlaps(pairs, np.full(120, 40))
    assert len(set(whole)) == len(set(zip(whole, cuts[:, 0], strict=True))) == 3
    blocks = blocks_of_overlaps(pairs, np.full(120, 20))
    assert np.bincount(blocks).tolist() == [10] * 12
    assert max(np.ptp(cuts[blocks == each, 1]) for each in range(12)) <= 120


def test_windows_at_rest_and_those_of_other_people_are_not_taken_to_overlap():
    window = np.random.default_rng(0).normal(size=(40, 2))
    windows = [window, window, np.ones((40, 2)), np.ones((40, 2)), window[:1]]
    assert not len(overlapping_pairs(windows, np.array([0, 1, 2, 2, 0])))


def test_a_remembered_summary_is_used_only_for_the_same_signal():
    values = np.random.default_rng(0).normal(size=(1200, 1)).astype(np.float32)
    for _ in range(2):
        for row in (values, values.reshape(-1, 2)):
            remembered = summaries(Signals.of([row, row]))
            assert np.array_equal(remembered, summarise_windows([row, row]))
            remembered[:] = 0
        for rate in (8000, 16000):
            (remembered,) = summaries(Signals.of([values], rate))
            assert np.array_equal(remembered, summarise_audio(values.ravel(), rate))
