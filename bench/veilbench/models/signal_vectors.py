"""Turns signals into vectors without any training: by a summary, or with a frozen speech model."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from veilbench.core.errors import InputError, first_line
from veilbench.core.inputs import Inputs, signals_of
from veilbench.core.progress import Progress, unreported
from veilbench.io.readers.audio import MAX_PIECE_SECONDS
from veilbench.models.hub import PretrainedModel
from veilbench.models.pretrained import cached_results
from veilbench.stats.arrays import Floats
from veilbench.stats.signals import resampled, summarise_audio, summarise_windows

# This is part of the cache's key. Raise it when a change to the code changes the embeddings.
SPEECH_VERSION = 1
RECORDINGS_AT_ONCE = 16
# A shorter recording is padded to this, since a model needs a few frames.
MIN_SECONDS = 0.1

# Maps the samples of a piece of audio, and their rate, to a vector.
EncodeAudio = Callable[[Floats, int], Floats]


def mean_over_pieces(pieces: Iterable[tuple[Floats, int]], encode: EncodeAudio) -> Floats:
    """Returns the vector of a recording. It holds only one piece in memory at a time."""
    return np.asarray(np.mean([encode(samples, rate) for samples, rate in pieces], axis=0))


def _vector_of(samples: Floats, rate: int, encode: EncodeAudio) -> Floats:
    pieces = np.array_split(samples.ravel(), math.ceil(len(samples) / (MAX_PIECE_SECONDS * rate)))
    return mean_over_pieces(((piece, rate) for piece in pieces), encode)


def summaries(inputs: Inputs) -> Floats:
    """Returns the summary of each signal. Every epoch asks for them, so they are kept in memory."""
    signals = signals_of(inputs)
    rate = signals.audio_rate
    keys = [f"{hashlib.sha256(row.data).hexdigest()} {row.shape} {rate}" for row in signals.values]
    rows = dict(zip(keys, signals.values, strict=True))

    def compute(new: list[str]) -> list[bytes]:
        if rate:
            return [_vector_of(rows[key], rate, summarise_audio).tobytes() for key in new]
        return [vector.tobytes() for vector in summarise_windows([rows[key] for key in new])]

    stored = cached_results("summary", keys, compute, len(keys), unreported, on_disk=False)
    return np.frombuffer(b"".join(stored), np.float64).reshape(len(keys), -1).copy()


class SpeechEmbedder:
    """Embeds audio as the mean of a model's states, over all its layers and over time.

    The last layer of a model that transcribes keeps little but the words, so it alone would hide
    how much the model reveals of the speaker.
    """

    def __init__(self, model: PretrainedModel, device: str) -> None:
        self.name, self.device, self.extractor = model.name, device, model.audio_extractor()
        network = model.network("AutoModel")
        # Such a model, like Whisper, pads its input to a fixed length.
        self.is_padded = bool(network.config.is_encoder_decoder)
        self.network = (network.get_encoder() if self.is_padded else network).to(device)

    def __call__(self, samples: Floats, rate: int) -> Floats:
        import torch

        own_rate = self.extractor.sampling_rate
        samples = resampled(samples, rate, own_rate)
        samples = np.pad(samples, (0, max(round(MIN_SECONDS * own_rate) - len(samples), 0)))
        try:
            features = self.extractor(samples, sampling_rate=own_rate, return_tensors="pt")
            with torch.inference_mode():
                output = self.network(**features.to(self.device), output_hidden_states=True)
            states = torch.stack(output.hidden_states).mean(0)[0]
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The model {self.name} cannot embed audio: {first_line(error)}"
            ) from None
        if self.is_padded:
            share = len(samples) / getattr(self.extractor, "n_samples", len(samples))
            states = states[: math.ceil(share * len(states))]
        return np.asarray(states.mean(0).cpu().numpy())


@functools.lru_cache(maxsize=1)
def load_speech_embedder(model: PretrainedModel, device: str) -> SpeechEmbedder:
    """Loads a model, and keeps the latest one in memory."""
    return SpeechEmbedder(model, device)


@dataclass(frozen=True)
class CachedSpeechEmbedder:
    """Embeds audio through the cache. The model is loaded only if some recording is new."""

    model: PretrainedModel
    device: str = "cpu"
    progress: Progress = unreported

    def __call__(self, inputs: Inputs) -> Floats:
        signals = signals_of(inputs)
        if not (rate := signals.audio_rate):
            raise InputError("An hf: encoder reads audio, and these signals are not. Use summary.")
        keys = [hashlib.sha256(row.data).hexdigest() + f" at {rate}" for row in signals.values]
        rows = dict(zip(keys, signals.values, strict=True))
        return self.by_key(
            keys, lambda key, encode: _vector_of(rows[key], rate, encode), signals.is_built_in
        )

    def by_key(
        self,
        keys: list[str],
        vector_of: Callable[[str, EncodeAudio], Floats],
        on_disk: bool = False,
    ) -> Floats:
        """Returns a vector for each hash of a recording, and calls `vector_of` for the new ones."""

        def compute(new: list[str]) -> list[bytes]:
            embed = load_speech_embedder(self.model, self.device)
            return [vector_of(key, embed).astype("<f4").tobytes() for key in new]

        name = f"speech {SPEECH_VERSION} {self.model.sha256}"
        stored = cached_results(name, keys, compute, RECORDINGS_AT_ONCE, self.progress, on_disk)
        return np.frombuffer(b"".join(stored), "<f4").reshape(len(keys), -1).copy()
