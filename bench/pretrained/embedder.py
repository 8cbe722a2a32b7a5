"""A transformer with its own pooling and length limit, as its sentence-transformers files say."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from veilbench.bench.data.sequences import Steps
from veilbench.bench.errors import InputError
from veilbench.bench.pretrained.hub import Model
from veilbench.bench.training.padding import Padded
from veilbench.bench.training.sequence_network import Reader

# For a model that states no limit.
FALLBACK_TOKENS = 512
# A text is cut to this many characters a token before it is tokenised, which bounds that work.
MOST_CHARACTERS_PER_TOKEN = 100


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


def _last(states: Tensor, mask: Tensor) -> Tensor:
    return states[torch.arange(len(states)), mask.sum(1) - 1]


# By the name that a model's files use, and by the flag that older ones use.
POOLINGS: dict[tuple[str, str], Callable[[Tensor, Tensor], Tensor]] = {
    ("cls", "cls_token"): lambda states, mask: states[:, 0],
    ("max", "max_tokens"): lambda states, mask: states.masked_fill(~mask[..., None], -1e9).amax(1),
    ("mean", "mean_tokens"): _weighted_mean,
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"): lambda states, mask: (
        _weighted_mean(states, mask) * mask.sum(1, keepdim=True).sqrt()
    ),
    ("weightedmean", "weightedmean_tokens"): lambda states, mask: _weighted_mean(
        states, mask.cumsum(1) * mask
    ),
    ("lasttoken", "lasttoken"): _last,
}


class Tokenise:
    def __init__(self, model: Model) -> None:
        self.tokenizer = model.tokenizer()
        own = model.config("sentence_bert_config.json") or {}
        prompts = model.config("config_sentence_transformers.json") or {}
        self.prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
        self.lower = bool(own.get("do_lower_case"))
        config = model.config("config.json") or {}
        positions = config.get("max_position_embeddings") or config.get("n_positions") or 0
        limits = (self.tokenizer.model_max_length, positions)
        stated = min((limit for limit in limits if 0 < limit < 1e9), default=FALLBACK_TOKENS)
        self.limit: int = own.get("max_seq_length") or stated

    def __call__(self, texts: Sequence[str]) -> tuple[Steps, list[bool]]:
        """The tokens, and whether each text was cut short."""
        most = MOST_CHARACTERS_PER_TOKEN * self.limit
        cut = [self.prompt + (t[:most].lower() if self.lower else t[:most]) for t in texts]
        # One token over the limit shows which texts are too long; only those are done again.
        rows = self._ids(cut, self.limit + 1)
        over = [len(row) > self.limit for row in rows]
        if long := [number for number, too_long in enumerate(over) if too_long]:
            for number, row in zip(
                long, self._ids([cut[n] for n in long], self.limit), strict=True
            ):
                rows[number] = row
        # A tokenizer that adds no marks of its own gives nothing for an empty text.
        steps = Steps.of_tokens([row or [self.tokenizer.eos_token_id or 0] for row in rows])
        return steps, [long or len(text) > most for long, text in zip(over, texts, strict=True)]

    def _ids(self, texts: list[str], limit: int) -> list[list[int]]:
        options = {"return_attention_mask": False, "return_token_type_ids": False}
        return list(
            self.tokenizer(texts, truncation=True, max_length=limit, **options)["input_ids"]
        )


class _Normalise(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=1)


class Embedder(Reader):
    # Small enough for a batch's activations to stay in the processor's cache.
    most_cells = 2048
    tight = True

    def __init__(self, model: Model) -> None:
        super().__init__()
        network = model.network("AutoModel")
        config = network.config
        self.network = network.get_encoder() if config.is_encoder_decoder else network
        self.padding = getattr(config, "pad_token_id", None) or 0
        causal = any(name.endswith("ForCausalLM") for name in config.architectures or ())
        self.poolings = _poolings({"pooling_mode": "lasttoken" if causal else "mean"})
        self.after = nn.Sequential()
        with model.loading():
            for module in model.config("modules.json") or ():
                self._add(model, module["type"].rpartition(".")[2], module["path"])
            probe = Padded.of(Steps.of_tokens([[self.padding]]))
            self.width = self.forward(probe).shape[1]

    def _add(self, model: Model, kind: str, path: str) -> None:
        config = model.config(path, "config.json") or {}
        if kind == "Pooling" and config.get("include_prompt", True):
            self.poolings = _poolings(config)
        elif kind == "Normalize":
            self.after.append(_Normalise())
        elif kind == "Dense" and not config.get("use_residual"):
            layer = nn.Linear(
                config["in_features"], config["out_features"], config.get("bias", True)
            )
            weights = load_file(model.folder / path / "model.safetensors")
            layer.load_state_dict({key.removeprefix("linear."): w for key, w in weights.items()})
            activation = config.get("activation_function", "Tanh").rpartition(".")[2]
            self.after.extend([layer, getattr(nn, activation)()])
        elif kind != "Transformer" or path:
            raise InputError(f"The model {model.name} has a {kind} step that Veilbench cannot run.")

    def forward(self, batch: Padded) -> Tensor:
        tokens = batch.tokens.masked_fill(~batch.mask, self.padding)
        states = self.network(input_ids=tokens, attention_mask=batch.mask.long()).last_hidden_state
        pooled = torch.cat([POOLINGS[key](states, batch.mask) for key in self.poolings], dim=1)
        vectors: Tensor = self.after(pooled)
        return vectors


def _poolings(config: dict[str, Any]) -> list[tuple[str, str]]:
    if named := config.get("pooling_mode"):
        by_name = {key[0]: key for key in POOLINGS}
        return [by_name[name] for name in ([named] if isinstance(named, str) else named)]
    flagged = [key for key in POOLINGS if config.get(f"pooling_mode_{key[1]}")]
    return flagged or _poolings({"pooling_mode": "mean"})
