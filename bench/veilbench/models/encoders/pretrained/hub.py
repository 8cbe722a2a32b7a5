"""Finding a model's files, and loading them without running any code or pickle in them."""

import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from veilbench.core.errors import InputError, first_line
from veilbench.io.hashes import files_sha256
from veilbench.io.text import read_text
from veilbench.models.encoders.pretrained.kernels import no_kernels
from veilbench.models.encoders.pretrained.model_checks import settings_of, vet

NEEDED_SUFFIXES = (".json", ".txt", ".model", ".safetensors")

T = TypeVar("T")


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    sha256: str
    # The hub's commit. A folder has none.
    revision: str | None = None

    def config(self, *parts: str) -> Any:
        """One of its JSON files, or None."""
        path = self.folder.joinpath(*parts)
        with self.loading():
            return json.loads(read_text(path)) if path.is_file() else None

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot load the model {self.name}: {first_line(error)}") from None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Around every call that hands its folder to a library."""
        with self.loading(), no_kernels():
            vet(self)
            yield

    def tokenizer(self) -> Any:
        with self.guarded():
            auto = _transformers().AutoTokenizer
            tokenizer = auto.from_pretrained(self.folder, trust_remote_code=False)
        # Without its files, transformers makes an empty one, to which every text is the same.
        if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
            raise InputError(
                f"Cannot load the model {self.name}: its tokenizer's files are missing."
            )
        return tokenizer

    def load(self, build: Callable[[dict[str, Any]], T]) -> T:
        """`build` passes the options to `from_pretrained`, where they override the model's own."""
        import torch

        options = {
            "use_safetensors": True,
            "trust_remote_code": False,
            "use_kernels": False,
            "experts_implementation": "eager",
            "dtype": torch.float32,
        }
        with self.guarded():
            # A model that asks for eager attention may compute something else without it.
            if ("attn_implementation", "eager") not in settings_of(self):
                # An architecture without SDPA refuses it before any weights are read.
                with suppress(ValueError):
                    return build(options | {"attn_implementation": "sdpa"})
            return build(options | {"attn_implementation": "eager"})

    def network(self, auto_class: str) -> Any:
        def build(options: dict[str, Any]) -> Any:
            library = _transformers()
            config = library.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            return getattr(library, auto_class).from_pretrained(
                self.folder, config=config, output_loading_info=True, **options
            )

        network, report = self.load(build)
        # transformers would fill them at random. The pooler and a decoder are never used.
        if lost := [k for k in report["missing_keys"] if "pooler" not in k and "decoder" not in k]:
            raise InputError(
                f"Cannot load the model {self.name}: it has no weights for {min(lost)}."
            )
        return network.eval()


def _transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def find_model(name: str) -> Model:
    """A folder, or else a name on the hub, as MODEL or MODEL@REVISION."""
    folder, revision = Path(name).expanduser(), None
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise InputError(f"There is no model folder at {folder}.")
        folder = _download(name)
        # The hub's cache names a snapshot by its commit.
        revision = folder.name
    files = sorted(
        path
        for path in [*folder.glob("*"), *folder.glob("[0-9]_*/*")]
        if path.suffix in NEEDED_SUFFIXES and path.is_file()
    )
    if not any(path.suffix == ".safetensors" for path in files):
        raise InputError(
            f"The model {name} has no .safetensors weights. Veilbench loads no other kind, since "
            "a pickle can run code."
        )
    sha256 = _sha256(tuple((path, path.stat().st_mtime_ns) for path in files))
    return Model(name, folder, sha256, revision)


@functools.cache
def _sha256(stamped: tuple[tuple[Path, int], ...]) -> str:
    return files_sha256(path for path, _ in stamped)


@functools.cache
def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    repository, pinned, revision = name.partition("@")
    if pinned and not revision:
        raise InputError(f"The model {name} has no commit, tag or branch after its @.")
    disable_progress_bars()
    try:
        wanted = [f"*{suffix}" for suffix in NEEDED_SUFFIXES]
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=wanted,
                ignore_patterns=["onnx/*"],
            )
        )
    except Exception as error:
        raise InputError(
            f"Cannot get the model {name!r}: it is no folder here, and the Hugging Face hub did "
            f"not give it. Check its name{' and revision' if pinned else ''}, your network and "
            f"your access. ({first_line(error)})"
        ) from None
