import json
import shutil

import numpy as np
import pytest
from builders import built_in_defenses, cell, score, some_reviews
from tiny_models import tiny_encoder

from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.models.encoders.pretrained.embedder import Embedder
from veilbench.models.encoders.pretrained.embeddings import Embed
from veilbench.models.encoders.pretrained.hub import find_model
from veilbench.runner import catalog

TEXTS = ("The kettle was quite good.", "", "日本語 e português", "very good " * 400, "lamp")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("model"))


def test_minilm_gives_the_vectors_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    vectors, cut = Embed(find_model(name)).with_cuts(TEXTS)
    theirs = SentenceTransformer(name, device="cpu").encode(list(TEXTS))
    np.testing.assert_allclose(vectors, theirs, atol=1e-5)
    assert cut.tolist() == [False, False, False, True, False]


@pytest.mark.parametrize("pooling", ["cls", "max", "mean", "weightedmean", "lasttoken"])
def test_a_models_own_pooling_limit_and_dense_layer_are_used(model, tmp_path, pooling):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    steps = modules.Transformer(model, max_seq_length=9), modules.Pooling(32, pooling)
    theirs = SentenceTransformer(modules=[*steps, modules.Dense(32, 5)], device="cpu")
    theirs.save(str(tmp_path), create_model_card=False)
    ours = Embed(find_model(str(tmp_path)))(Texts(TEXTS))
    np.testing.assert_allclose(ours, theirs.encode(list(TEXTS)), atol=1e-5)


@pytest.mark.parametrize("name", built_in_defenses())
def test_every_defense_runs_on_frozen_embeddings(model, name):
    mild = {
        "laplace": {"epsilon": 2000},
        "decluster": {"strength": 0.001},
        "mondrian": {"for_task": True},
    }.get(name, {})
    quick = {"batch": 32} if catalog.defenses()[name].trains_encoder else {}
    record = score(some_reviews(900), name, encoder=f"hf:{model}", **mild, **quick)
    assert record.leakage["gender"].undefended.value > 0.6
    # A tree cuts along single values, each of which holds little of an embedding's task.
    assert record.utility["sentiment"].kept > (0.25 if name in ("fare", "mondrian") else 0.5)


def test_a_second_defense_embeds_nothing(model, home, monkeypatch):
    embedded, compute = [], Embed._compute
    monkeypatch.setattr(Embed, "_compute", lambda e, t: embedded.extend(t) or compute(e, t))
    data = some_reviews()
    score(data, "leace", encoder=f"hf:{model}")
    assert embedded == sorted(set(data.inputs.values), key=lambda text: (len(text), text))
    embedded.clear()
    score(data, "gan", encoder=f"hf:{shutil.copytree(model, home / 'moved')}", epochs=1)
    assert not embedded


def test_a_default_prompt_is_used_and_fine_tuning_starts_from_the_same_vectors(model, tmp_path):
    from sentence_transformers import SentenceTransformer

    prompted = {"prompts": {"query": "very bad "}, "default_prompt_name": "query"}
    SentenceTransformer(model, **prompted).save(str(tmp_path), create_model_card=False)
    found, texts = find_model(str(tmp_path)), Texts(TEXTS)
    expected = Embed(find_model(model))(Texts(tuple(f"very bad {text}" for text in TEXTS)))
    np.testing.assert_allclose(Embed(found)(texts), expected, atol=1e-5)
    embedder = Embedder(found).eval()
    np.testing.assert_allclose(embedder.vectors(embedder.steps(texts)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "cause"),
    [("own_code.Pooling", "cannot run"), ("sentence_transformers.models.Dense", "no .safetensors")],
)
def test_a_step_that_would_run_code_or_read_a_pickle_is_refused(model, home, step, cause):
    steps = [{"type": step, "path": "1_Step", "name": "1"}]
    (shutil.copytree(model, home / "model") / "modules.json").write_text(json.dumps(steps))
    with pytest.raises(InputError, match=cause):
        Embed(find_model("model"))(Texts(TEXTS))


def test_fine_tuning_moves_the_models_weights_for_the_task(model):
    data, encoder = some_reviews(900), f"hf:{model}"
    tuned = {"fine_tune": True, "fine_tune_rate": 0.002}
    assert score(data, encoder=encoder, **tuned).utility["sentiment"].value > 0.85
    planned = cell("gan", encoder=encoder, kind="text", epochs=1, **tuned)
    encode = CrossValidation(data, planned).fit(planned.defense)[0].encode
    assert np.abs(encode(data.inputs) - Embed(find_model(model))(data.inputs)).max() > 0.01


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("model.safetensors", "no .safetensors weights"),
        ("config.json", "Cannot load the model"),
        ("tokenizer.json", "Cannot load the model"),
    ],
)
def test_a_broken_model_gives_a_clear_message(model, home, lost, cause):
    (shutil.copytree(model, home / "model") / lost).unlink()
    with pytest.raises(InputError, match=cause):
        Embed(find_model("model"))(Texts(TEXTS))


@pytest.mark.parametrize("name", ["./absent", "no/such/model"])
def test_a_model_that_cannot_be_had_is_bad_input(bench, name):
    done = bench(f"run --dataset reviews-sim --encoder hf:{name} --defense none --attack linear")
    assert done.status == 2
    assert "no model folder" in done.err or "Cannot get the model" in done.err
