"""The LSTM encoders, on text and on events."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from builders import built_in_defenses, score, some_clicks, some_reviews

from veilbench.core.dataset import Context, Dataset
from veilbench.core.defense import Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.inputs import Events, Steps, Table, Texts, words
from veilbench.core.secrets import Attribute
from veilbench.core.target import Task
from veilbench.models.sequences import SequenceDecoder, group_by_length
from veilbench.models.torch_defense import Decoder
from veilbench.runner import catalog

QUICK = {"task_epochs": 1, "units": 8}


def encoder_of(data, defense="gan", encoder="lstm", **settings):
    """Trains a small encoder under the defense, on all the rows."""
    lstm = catalog.encoders()[encoder](**QUICK | settings)
    cls = catalog.defenses()[defense]
    suggested = lstm.suggested(data.inputs.kind)
    own = cls(**{key: value for key, value in suggested.items() if key in cls.model_fields})
    tasks = tuple(task for task in data.tasks if not task.unseen)
    rng, no_vectors = np.random.default_rng(0), np.zeros((len(data.person), 0))
    rows = Rows(data.inputs, tasks, data.secrets, data.person, rng, no_vectors)
    return cls.fit_many([(own, rows)], TrainingSetup(lstm))[0].encode


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_defenses())
@pytest.mark.parametrize(
    ("data", "encoder"), [(some_reviews, "lstm"), (some_clicks, "lstm-attention")]
)
def test_every_defense_runs(name, data, encoder):
    record = score(data(), name, encoder=encoder, **QUICK)
    assert list(record.leakage) == [secret.name for secret in data().secrets]
    assert all(0 <= e.low <= e.value <= e.high <= 1 for e in record.leakage.values())
    assert (record.attention is not None) == (encoder == "lstm-attention")


@pytest.mark.slow
def test_an_undefended_text_encoder_learns_the_task_and_the_words_are_the_reference():
    record = score(some_reviews(1500), task_epochs=4)
    assert record.utility["sentiment"].value > 0.9
    for leak in record.leakage.values():
        assert leak.baselines["words"].low > 0.7
        assert leak.also["privacy"] == pytest.approx(100 * (1 - leak.also["accuracy"]))


@pytest.mark.slow
def test_every_attacker_runs_on_events_beside_the_video_alone():
    record = score(some_clicks(), attack="all", **QUICK)
    leak = record.leakage["student"]
    assert set(leak.by_attack) == {*catalog.attackers(), "blend"}
    assert leak.low > leak.chance
    assert record.utility["cfa"].baselines["context"].value > 0.52


@pytest.mark.parametrize("encoder", ["lstm", "lstm-attention"])
@pytest.mark.parametrize("data", [some_reviews, some_clicks])
def test_padding_changes_no_vector(data, encoder):
    encode, inputs = encoder_of(data(), encoder=encoder), data().inputs.take(np.arange(30))
    alone = np.vstack([encode(inputs.take(np.array([row]))) for row in range(30)])
    np.testing.assert_allclose(encode(inputs), alone, atol=1e-5)


def test_one_long_row_pads_no_other():
    lengths = np.array([5] * 63 + [5000])
    groups = list(group_by_length(lengths, 2**16))
    assert sum(len(rows) * lengths[rows].max() for rows in groups) == lengths.sum()


def test_the_videos_vector_is_part_of_what_is_released():
    data = some_clicks()
    vectors = encoder_of(data, video_size=3)(data.inputs)
    assert vectors.shape[1] == 8 + 3
    assert len(np.unique(vectors[:, 8:], axis=0)) == data.inputs.items


@pytest.mark.parametrize(("time", "moves"), [("relative", False), ("absolute", True)])
def test_only_absolute_time_knows_the_date(time, moves):
    data = some_clicks()
    steps, encode = data.inputs.steps, encoder_of(data, time=time)
    later = dataclasses.replace(steps, values=steps.values + np.array([2**20, 0, 0, 0, 0]))
    moved = encode(dataclasses.replace(data.inputs, steps=later))
    assert (np.abs(moved - encode(data.inputs)).max() > 0.01) == moves


@pytest.mark.slow
def test_attention_goes_to_the_event_that_tells():
    rng, rows = np.random.default_rng(0), 1200
    task, tokens = rng.integers(2, size=rows), rng.integers(2, 4, (rows, 12))
    tokens[:, 9] = task
    steps = Steps(tokens.ravel(), np.zeros((tokens.size, 1)), np.full(rows, 12))
    secrets = (Attribute("secret", rng.integers(2, size=rows), 2),)
    inputs, tasks = Events(steps, tuple("abcd")), (Task("task", task, 2),)
    data = Dataset("planted", inputs, tasks, secrets, np.arange(rows))
    weights = score(data, encoder="lstm-attention").attention.by_position
    assert sum(weights) == pytest.approx(1, abs=0.01)
    assert sum(weights[9:]) > 0.5


def test_attention_weights_come_in_the_order_of_the_rows():
    """The record pairs them with people, to hide positions that too few people reach."""
    data = some_clicks()
    weights = encoder_of(data, encoder="lstm-attention").attention(data.inputs)
    assert [len(row) for row in weights] == data.inputs.steps.lengths.tolist()


@pytest.mark.slow
def test_texts_outside_the_defenses_rows_change_neither_vocabulary_nor_weights(monkeypatch):
    gan, fits = catalog.defenses()["gan"], []
    fit_many = gan.fit_many

    def recorded(jobs, setup):
        releases = fit_many(jobs, setup)
        fits.append((set(jobs[0][1].person), releases[0].encode))
        return releases

    def people_and_encoder(dataset):
        fits.clear()
        score(dataset, "gan", **QUICK)
        return fits[0]

    monkeypatch.setattr(gan, "fit_many", staticmethod(recorded))
    data = some_reviews()
    people, one = people_and_encoder(data)
    assert len(people) < len(set(data.person))
    texts = [
        text if person in people else "unheard of"
        for person, text in zip(data.person, data.inputs.values, strict=True)
    ]
    _, other = people_and_encoder(dataclasses.replace(data, inputs=Texts(tuple(texts))))
    assert "unheard" not in other.to_batch.numbers
    assert np.array_equal(one(data.inputs), other(data.inputs))


def test_the_generator_never_reads_the_secrets():
    data = some_reviews()
    flipped = tuple(dataclasses.replace(s, values=1 - s.values) for s in data.secrets)
    one, other = (
        encoder_of(each, "adv-generation")(data.inputs)
        for each in (data, dataclasses.replace(data, secrets=flipped))
    )
    assert np.array_equal(one, other)


@pytest.mark.slow
def test_the_generator_learns_to_spell_from_the_representation():
    texts = Texts(("same cat", "same 犬"))
    generator = SequenceDecoder(texts, 2, Decoder((16,)), np.random.default_rng(0), "cpu")
    vectors, batch = torch.eye(2), SimpleNamespace(rows=torch.arange(2))
    optimiser = torch.optim.Adam(generator.parameters(), 0.03)
    for _ in range(150):
        optimiser.zero_grad()
        generator.loss(vectors, batch).backward()
        optimiser.step()
    assert generator.loss(vectors, batch) < 0.02 < 0.2 < generator.loss(vectors.flip(0), batch)


@pytest.mark.slow
def test_empty_huge_and_foreign_texts():
    assert words("हिन्दी में 日本語 l'été") == ["हिन्दी", "में", "日", "本", "語", "l", "'", "été"]
    data = some_reviews()
    odd = ("", "word " * 200_000, "日本語のテキスト", "\ud800 ☃", *data.inputs.values[4:])
    record = score(dataclasses.replace(data, inputs=Texts(odd)), "adv-generation", **QUICK)
    assert any("1 of 300" in note for note in record.notes)


@pytest.mark.slow
def test_context_reaches_task_models_attackers_and_baselines():
    rng = np.random.default_rng(0)
    context = rng.integers(8, size=800)
    labels = (Task("task", context % 2, 2),), (Attribute("secret", context // 4, 2),)
    data = Dataset("public", Table(rng.normal(size=(800, 2))), *labels, np.arange(800))
    assert score(data).leakage["secret"].value < 0.6
    record = score(dataclasses.replace(data, context=Context("video", context, 8)), "laplace")
    task, leak = record.utility["task"], record.leakage["secret"]
    scores = task, leak, task.baselines["context"], leak.baselines["label_only"], leak.undefended
    assert [each.value for each in scores] == [1] * 5
