"""A model's own files make neither the encoder nor the tagger fetch a kernel or read a pickle."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from tiny_models import tiny_tagger

from veilbench.core.errors import InputError
from veilbench.models.hub import find_model
from veilbench.models.pretrained import Embedder, people_named

TEXTS = ["alder met birch", "nobody"]
KERNEL = "someone/kernel"
TRUST, PARTS = {"trust_remote_code": True}, ("model", "tokenizer", "config")
SMALL = {"vocab_size": 8, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}


@pytest.fixture(autouse=True)
def nothing_fetched_or_unpickled(monkeypatch):
    """Records the forbidden calls, since transformers swallows the errors from some of them."""
    from transformers.integrations import hub_kernels

    calls = []

    def forbidden(*given, **_):
        calls.append(given)
        raise RuntimeError("forbidden")

    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    for name in ("get_kernel", "get_kernel_hub", "_kernels_kernelize"):
        monkeypatch.setattr(hub_kernels, name, forbidden, raising=False)
    monkeypatch.setattr(torch, "load", forbidden)
    yield
    assert not calls


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    tagger, folder = tiny_tagger(tmp_path_factory.mktemp("tagger")), tmp_path_factory.mktemp("both")
    first = modules.Transformer(tagger, model_kwargs={"use_kernels": False})
    steps = [first, modules.Pooling(32), modules.Dense(32, 5)]
    SentenceTransformer(modules=steps, device="cpu").save(str(folder), create_model_card=False)
    # With the tagger's weights, one folder serves as both.
    return shutil.copytree(tagger, folder, dirs_exist_ok=True)


@pytest.fixture
def folder(plain, home):
    return shutil.copytree(plain, home / "model")


def edit(path, changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def embedder(folder):
    return Embedder(find_model(str(folder)))


def tagged(folder):
    return people_named(TEXTS, str(folder), "cpu", lambda share: None)


def config_of(folder):
    return embedder(folder).model[0].model.config


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"attn_implementation": KERNEL}),
        ("config.json", {"attn_implementation": {"": KERNEL}}),
        ("config.json", {"attn_implementation": "flash_attention_2"}),
        ("config.json", {"_attn_implementation": KERNEL}),
        ("config.json", {"_attn_implementation_internal": KERNEL}),
        ("config.json", {"experts_implementation": "sonicmoe"}),
        ("sentence_bert_config.json", {"model_args": {"attn_implementation": KERNEL}}),
        ("sentence_bert_config.json", {"model_kwargs": {"use_kernels": True}}),
        ("sentence_bert_config.json", {f"{part}_args": TRUST for part in PARTS}),
        ("sentence_bert_config.json", {"processor_kwargs": TRUST, "config_kwargs": TRUST}),
        ("sentence_bert_config.json", {"config_args": {"_attn_implementation_internal": KERNEL}}),
    ],
    ids=str,
)
def test_a_wish_for_code_is_overridden_and_changes_no_result(plain, folder, file, changes):
    (folder / "own.py").write_text("raise SystemExit('the code of the model ran')")
    classes = ("AutoConfig", "AutoModel", "AutoModelForTokenClassification")
    edit(folder / "config.json", {"auto_map": dict.fromkeys(classes, "own.Code")})
    edit(folder / "tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Code"] * 2}})
    edit(folder / file, changes)
    np.testing.assert_allclose(embedder(folder).embed(TEXTS), embedder(plain).embed(TEXTS))
    assert tagged(folder) == [{"alder", "birch"}, set()]
    config = config_of(folder)
    assert (config._attn_implementation, config._experts_implementation) == ("sdpa", "eager")
    assert os.environ["USE_HUB_KERNELS"] == "NO"


@pytest.mark.parametrize("use", [embedder, tagged])
@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"quantization_config": {"quant_method": "eetq"}}, "quantiz"),
        ("config.json", {"text_config": {"quantization_config": {}}}, "quantiz"),
        ("config.json", {"transformers_weights": "adapter_model.bin"}, "adapter_model.bin"),
        ("config.json", {"vision_config": {"model_type": "timm_wrapper"}}, "timm"),
        ("model.safetensors.index.json", {"weight_map": {"a": "weights.txt"}}, "weights.txt"),
        ("adapter_config.json", {"base_model_name_or_path": "./other"}, "adapter"),
        ("sentence_bert_config.json", {"model_args": {"weights_only": False}}, "weights_only"),
        ("sentence_bert_config.json", {"model_kwargs": {"kernel_config": {}}}, "kernel_config"),
        ("sentence_xlnet_config.json", {"model_args": {"variant": "other"}}, "variant"),
        ("sentence_bert_config.json", {"config_args": {"gguf_file": "a.txt"}}, "GGUF"),
        (
            "sentence_bert_config.json",
            {"config_args": {"_configuration_file": "a"}},
            "configuration",
        ),
        ("sentence_bert_config.json", {"tokenizer_name_or_path": "./other"}, "tokenizer"),
        ("sentence_bert_config.json", {"modality_config": {"text": {"method": "cuda"}}}, "cuda"),
    ],
    ids=str,
)
def test_what_cannot_be_overridden_is_refused_by_name(folder, use, file, changes, cause):
    edit(folder / file, changes)
    with pytest.raises(InputError, match=cause):
        use(folder)


def test_the_configuration_that_transformers_would_choose_is_the_one_checked(folder):
    edit(shutil.copy(folder / "config.json", folder / "config.4.json"), {"quantization_config": {}})
    edit(folder / "config.json", {"configuration_files": ["config.4.json"]})
    with pytest.raises(InputError, match="quantiz"):
        embedder(folder)


def test_an_index_under_another_name_lists_no_pickle(folder):
    edit(folder / "config.json", {"transformers_weights": "own.safetensors.index.json"})
    edit(folder / "own.safetensors.index.json", {"weight_map": {"a": "weights.txt"}})
    with pytest.raises(InputError, match=r"weights\.txt"):
        embedder(folder)


def test_an_activation_is_a_layer_and_not_any_function_of_torch(folder):
    edit(folder / "2_Dense/config.json", {"activation_function": "torch.get_num_threads"})
    with pytest.raises(InputError, match="get_num_threads"):
        embedder(folder)


def test_weights_in_shards_still_load(plain, folder):
    (folder / "model.safetensors").unlink()
    find_model(str(plain)).network("AutoModel").save_pretrained(folder, max_shard_size="9KB")
    assert (folder / "model.safetensors.index.json").exists()
    np.testing.assert_allclose(embedder(folder).embed(TEXTS), embedder(plain).embed(TEXTS))


def test_attention_is_eager_where_the_model_asks_for_it(folder):
    edit(folder / "config.json", {"attn_implementation": "eager"})
    assert config_of(folder)._attn_implementation == "eager"


def test_an_architecture_without_sdpa_gets_no_kernel_either(folder):
    config = transformers.DebertaV2Config(num_attention_heads=2, **SMALL)
    transformers.DebertaV2Model(config).save_pretrained(folder)
    edit(folder / "config.json", {"attn_implementation": KERNEL})
    assert config_of(folder)._attn_implementation == "eager"


def test_an_architecture_that_fetches_a_kernel_on_a_gpu_does_without(folder, monkeypatch):
    from transformers.models.rwkv import modeling_rwkv

    config = transformers.RwkvConfig(**SMALL | {"num_hidden_layers": 2})
    transformers.RwkvModel(config).save_pretrained(folder)
    for name in ("is_ninja_available", "is_torch_cuda_available", "is_kernels_available"):
        monkeypatch.setattr(modeling_rwkv, name, lambda: True)
    assert find_model(str(folder)).network("AutoModel").config.model_type == "rwkv"
