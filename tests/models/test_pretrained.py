"""Hugging Face encoders: their vectors, cache, fine-tuning and revisions."""

import json
import re
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from builders import built_in_defenses, rows_of, score, some_reviews
from tiny_models import tiny_encoder

from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts
from veilbench.core.record import Record
from veilbench.models import hub
from veilbench.models.hub import find_model
from veilbench.models.pretrained import CachedEmbedder, Embedder
from veilbench.models.sequences import RaggedBatch, TransformerModule
from veilbench.runner import catalog

pytestmark = pytest.mark.slow

TEXTS = ("The kettle was quite good.", "", "日本語 e português", "very good " * 400, "lamp")
COMMITS = {None: "a" * 40, "v1": "b" * 40, "refs/pr/7": "c" * 40}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("model"))


def test_minilm_gives_the_vectors_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    vectors, cut = CachedEmbedder(find_model(name)).with_cuts(Texts(TEXTS))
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
    ours = CachedEmbedder(find_model(str(tmp_path)))(Texts(TEXTS))
    np.testing.assert_allclose(ours, theirs.encode(list(TEXTS)), atol=1e-5)


@pytest.mark.parametrize("name", built_in_defenses())
@pytest.mark.usefixtures("small_ensembles")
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
    embedded, compute = [], CachedEmbedder._compute

    def recorded(embed, texts, role):
        embedded.extend(texts)
        return compute(embed, texts, role)

    monkeypatch.setattr(CachedEmbedder, "_compute", recorded)
    data = some_reviews()
    assert data.inputs.is_built_in
    score(data, "leace", encoder=f"hf:{model}")
    assert embedded == sorted(set(data.inputs.values), key=lambda text: (len(text), text))
    embedded.clear()
    score(data, "gan", encoder=f"hf:{shutil.copytree(model, home / 'moved')}", epochs=1)
    assert not embedded


def test_the_embeddings_of_a_users_texts_never_reach_the_disk(model, home):
    embed = CachedEmbedder(find_model(model))
    own = embed(Texts(TEXTS))
    assert not list(home.rglob("*.sqlite"))
    np.testing.assert_allclose(embed(Texts(TEXTS, is_built_in=True)), own, atol=1e-5)
    assert list(home.rglob("*.sqlite"))


@pytest.mark.parametrize("name", ["document", "passage"])
def test_queries_and_documents_get_their_own_prompts(model, tmp_path, name):
    from sentence_transformers import SentenceTransformer

    prompts = {"query": "very bad ", name: "good "}
    SentenceTransformer(model, prompts=prompts).save(str(tmp_path), create_model_card=False)
    for role, prompt in ("query", "very bad "), ("document", "good "), (None, ""):
        expected = CachedEmbedder(find_model(model))(Texts(tuple(prompt + e for e in TEXTS)))
        found = CachedEmbedder(find_model(str(tmp_path)))(Texts(TEXTS, role=role))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_default_prompt_is_used_and_fine_tuning_starts_from_the_same_vectors(model, tmp_path):
    from sentence_transformers import SentenceTransformer

    prompted = {"prompts": {"query": "very bad "}, "default_prompt_name": "query"}
    SentenceTransformer(model, **prompted).save(str(tmp_path), create_model_card=False)
    found, texts = find_model(str(tmp_path)), Texts(TEXTS)
    expected = CachedEmbedder(find_model(model))(Texts(tuple(f"very bad {text}" for text in TEXTS)))
    np.testing.assert_allclose(CachedEmbedder(found)(texts), expected, atol=1e-5)
    embedder = Embedder(found)
    module = TransformerModule(embedder.model, embedder.prompt(None))
    with torch.no_grad():
        vectors = module(RaggedBatch.of(embedder.tokenise(TEXTS)))
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "cause"),
    [("own_code.Pooling", "Pooling"), ("sentence_transformers.models.Dense", "Dense")],
)
def test_a_step_that_would_run_code_or_read_a_pickle_is_refused(model, home, step, cause):
    steps = [{"type": step, "path": "1_Step", "name": "1"}]
    (shutil.copytree(model, home / "model") / "modules.json").write_text(json.dumps(steps))
    with pytest.raises(InputError, match=cause):
        CachedEmbedder(find_model("model"))(Texts(TEXTS))


def test_fine_tuning_moves_the_models_weights_for_the_task(model):
    tuned = {"fine_tune": True, "fine_tune_rate": 0.002}
    record = score(some_reviews(900), encoder=f"hf:{model}", **tuned)
    assert record.utility["sentiment"].value > 0.85


def test_a_defense_fine_tunes_a_copy_of_the_model(model, home):
    data = some_reviews()
    encoder = catalog.encoders()["hf"](model=model, fine_tune=True, fine_tune_rate=0.002)
    gan = catalog.defenses()["gan"](epochs=1, size=0, encoder_layers=())
    (release,) = gan.fit_many([(gan, rows_of(data.labelled))], TrainingSetup(encoder))
    frozen = CachedEmbedder(find_model(model))(data.inputs)
    assert np.abs(release.encode(data.inputs) - frozen).max() > 0.01
    original = Embedder(find_model(model)).embed(data.inputs.values)
    np.testing.assert_allclose(frozen, original, atol=1e-5)


@pytest.mark.parametrize("lost", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_model_that_lacks_a_file_is_refused_by_name(model, home, lost):
    (shutil.copytree(model, home / "my-bert") / lost).unlink()
    with pytest.raises(InputError, match="my-bert"):
        CachedEmbedder(find_model("my-bert"))(Texts(TEXTS))


@pytest.mark.parametrize("name", ["./absent", "no/such/model"])
def test_a_model_that_cannot_be_had_is_bad_input(bench, name):
    done = bench(f"run --dataset reviews-sim --encoder hf:{name} --defense none --attack linear")
    assert done.status == 2
    assert name.removeprefix("./") in done.err


@pytest.fixture
def mock_hub(model, home, monkeypatch):
    def download(name, revision, **_):
        assert name == "some/model"
        return shutil.copytree(model, home / "snapshots" / COMMITS[revision], dirs_exist_ok=True)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(hub, "_download", hub._download.__wrapped__)


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("revision", COMMITS)
def test_the_record_holds_the_commit_and_compares_with_one_that_has_none(revision):
    name = f"some/model@{revision}" if revision else "some/model"
    record = score(some_reviews(), encoder=f"hf:{name}")
    saved = json.loads(record.to_json())
    assert saved["encoder"].pop("revision") == COMMITS[revision]
    assert "revision" not in saved["encoder"]["settings"]
    assert Record.model_validate(saved).conditions == record.conditions


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("name", ["model@v1", "some/model@v1", "./ends@"])
def test_a_folder_has_no_revision_even_with_an_at_in_its_name(model, name):
    folder = shutil.copytree(model, name)
    found = find_model(name)
    assert found.folder.samefile(folder)
    assert found.revision is None


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("name", ["some/model@", "some/model@absent"])
def test_a_bad_revision_is_refused_by_name(name):
    with pytest.raises(InputError, match=name):
        find_model(name)


def test_the_hub_gives_the_same_model_again_by_its_commit():
    latest = find_model("sentence-transformers/all-MiniLM-L6-v2")
    assert re.fullmatch("[0-9a-f]{40}", latest.revision)
    pinned = find_model(f"{latest.name}@{latest.revision}")
    assert (pinned.revision, pinned.sha256) == (latest.revision, latest.sha256)
