"""What a model's own files may not ask for, since the libraries would run code or read a pickle."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from veilbench.core.errors import InputError

if TYPE_CHECKING:
    from veilbench.models.encoders.pretrained.hub import Model

SAFE_STEPS = ("Transformer", "Pooling", "Dense", "Normalize")
# Those that Veilbench overrides, and those that change only the network's shape or its speed.
SAFE_LOADING_OPTIONS = (
    *("attn_implementation", "experts_implementation", "use_kernels", "dtype", "torch_dtype"),
    *("trust_remote_code", "use_safetensors", "add_pooling_layer", "low_cpu_mem_usage"),
)
REFUSED_SETTINGS = {
    "quantization_config": "quantized weights, which need kernels. Use the unquantized model",
    "gguf_file": "a GGUF file, and only .safetensors weights are loaded",
    "_configuration_file": "another configuration file",
    "tokenizer_name_or_path": "the tokenizer of another model. Save it with this one",
}
_ACTIVATION = re.compile(r"torch\.nn\.(modules\.\w+\.)?[A-Z]\w*")
_METHOD = re.compile(r"forward|get_\w+_features")


def vet(model: "Model") -> None:
    """Before the libraries act on any of its files."""
    for reason in (*_in_weights(model), *_in_settings(model)):
        raise InputError(f"Cannot load the model {model.name}: it asks for {reason}.")


def vet_steps(model: "Model") -> None:
    """Before sentence-transformers imports what they name."""
    for step in model.config("modules.json") or ():
        package, _, kind = step["type"].rpartition(".")
        foreign = package.partition(".")[0] != "sentence_transformers"
        if foreign or kind not in SAFE_STEPS or (kind == "Transformer" and step["path"]):
            raise InputError(f"The model {model.name} has a {kind} step that Veilbench cannot run.")
        if kind != "Dense":
            continue
        if not (model.folder / step["path"] / "model.safetensors").is_file():
            raise InputError(
                f"The model {model.name} has no .safetensors weights for a Dense step."
            )
        named = (model.config(step["path"], "config.json") or {}).get("activation_function")
        if named and not _ACTIVATION.fullmatch(named):
            raise InputError(
                f"The model {model.name} has the activation {named}, which is no layer of torch.nn."
            )


def settings_of(model: "Model") -> Iterator[tuple[str, Any]]:
    """At any depth, since each part of a model can have a configuration of its own."""
    from transformers import PreTrainedConfig

    # The library may choose another file than config.json.
    yield from _nested(PreTrainedConfig.get_config_dict(model.folder)[0])
    for path in sorted(model.folder.glob("sentence_*_config.json")):
        yield from _nested(model.config(path.name))


def _nested(found: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(found, dict):
        yield from found.items()
    if isinstance(found, dict | list):
        for each in found.values() if isinstance(found, dict) else found:
            yield from _nested(each)


def _in_weights(model: "Model") -> Iterator[str]:
    if (model.folder / "adapter_config.json").exists():
        yield "an adapter, which loads another model. Merge the two, and save the result"
    named = [value for key, value in settings_of(model) if key == "transformers_weights" and value]
    indexes = [name for name in named if name.endswith(".safetensors.index.json")]
    files = [name for name in named if name not in indexes]
    # An index may list any file, and transformers reads all but safetensors as a pickle.
    for index in ("model.safetensors.index.json", *indexes):
        files += (model.config(index) or {}).get("weight_map", {}).values()
    for name in files:
        if not name.endswith(".safetensors"):
            yield f"the weights in {name}, and only .safetensors are loaded: a pickle can run code"


def _in_settings(model: "Model") -> Iterator[str]:
    for key, value in settings_of(model):
        if value is None:
            continue
        if key in REFUSED_SETTINGS:
            yield REFUSED_SETTINGS[key]
        elif key == "model_type" and str(value).startswith("timm"):
            yield "a network of timm, which fetches files of its own"
        elif key in ("model_args", "model_kwargs"):
            unknown = (option for option in value if option not in SAFE_LOADING_OPTIONS)
            yield from (f"the loading option {option}, which is not allowed" for option in unknown)
        elif key == "modality_config":
            called = (each["method"] for each in value.values())
            yield from (f"a call to {name}" for name in called if not _METHOD.fullmatch(name))
