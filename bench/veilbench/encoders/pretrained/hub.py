"""Finding a model's files, and loading them without running any code or pickle in them."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilbench.base.errors import InputError, first_line
from veilbench.files.hashes import files_sha256
from veilbench.files.text import read_text

NEEDED_SUFFIXES = (".json", ".txt", ".model", ".safetensors")


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    sha256: str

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

    def tokenizer(self) -> Any:
        with self.loading():
            auto = _transformers().AutoTokenizer
            tokenizer = auto.from_pretrained(self.folder, trust_remote_code=False)
        # Without its files, transformers makes an empty one, to which every text is the same.
        if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
            raise InputError(
                f"Cannot load the model {self.name}: its tokenizer's files are missing."
            )
        return tokenizer

    def network(self, auto_class: str) -> Any:
        import torch

        with self.loading():
            network, report = getattr(_transformers(), auto_class).from_pretrained(
                self.folder,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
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
    """A folder, or else a name on the hub."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise InputError(f"There is no model folder at {folder}.")
        folder = _download(name)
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
    return Model(name, folder, _sha256(tuple((path, path.stat().st_mtime_ns) for path in files)))


@functools.cache
def _sha256(stamped: tuple[tuple[Path, int], ...]) -> str:
    return files_sha256(path for path, _ in stamped)


@functools.cache
def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        wanted = [f"*{suffix}" for suffix in NEEDED_SUFFIXES]
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["onnx/*"]))
    except Exception as error:
        raise InputError(
            f"Cannot get the model {name!r}: it is no folder here, and the Hugging Face hub did "
            f"not give it. Check its name, your network and your access. ({first_line(error)})"
        ) from None
