"""Defines `audit_model` and `harden`, for a trained model that is split at a named layer."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from veilbench.api.annotations import DefenseName, Settings
from veilbench.api.files import AuditOptions, audit, audit_source
from veilbench.api.results import Result
from veilbench.api.specification import specify
from veilbench.core.arguments import checked
from veilbench.core.defense import Defense, Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError, first_line
from veilbench.core.inputs import Table
from veilbench.core.spec import RunSpec
from veilbench.core.splits import units
from veilbench.core.warnings import RunWarning, WarningKind
from veilbench.datasets.tables.in_memory import frame_and_roles
from veilbench.datasets.tables.roles import assign_roles
from veilbench.evaluation.fitting import fit_releases
from veilbench.models.device import check_device, choose_device
from veilbench.models.split.layer_tap import LayerTap, device_of, evaluating
from veilbench.models.split.model_inputs import READING_BATCH, ModelInputs, read_inputs
from veilbench.models.split.retraining import (
    Criterion,
    ModelTask,
    SplitEncoder,
    class_loss,
    finished_model,
)
from veilbench.models.stack import seeded, to_array
from veilbench.models.torch_defense import TorchDefense
from veilbench.models.users_module import copied, weights_sha256
from veilbench.release.inversion import rebuild_inputs
from veilbench.release.sources import InMemory
from veilbench.runner import catalog
from veilbench.runner.resolve import check_keys, configured_defense, settings_for, valid_keys
from veilbench.stats.arrays import Floats
from veilbench.stats.rng import stream

# The hashes of the rows that each model was hardened on in this process, by the hash of its
# weights. They are kept out of the model, where they would show whose rows it was trained on.
_hardened_on: dict[str, set[bytes]] = {}


@checked
def audit_model(
    model: nn.Module,
    layer: str,
    inputs: Any,
    secret: Any = None,
    task: Any = None,
    person: Any = None,
    *,
    allow_bypass: bool = False,
    **options: Unpack[AuditOptions],
) -> Result:
    """Measures what the output of one layer of a PyTorch model gives away.

    It passes that output to `audit`, and takes the same options, such as `fail_above`.

    Args:
        model: The trained model. It is not changed.
        layer: A name from `model.named_modules()`. This layer's output is what is shared.
        inputs: A tensor, an array, a dict or a tuple of them, a `Dataset` or a `DataLoader`.
        secret: What must not be inferred. Give a value for each row, a dict of several such by
            name, or the key of a field of the batches.
        task: What the output must still predict, in the same forms.
        person: Whose each row is. Give it if people have several rows.
        allow_bypass: Whether to accept a layer that the inputs also go around, as they do through
            a skip connection.

    Returns:
        The result of the audit. Its key `inversion` says how well the inputs can be rebuilt.
    """
    _check_model(model)
    given = {"secret": secret, "task": task, "person": person, "recover": options.get("recover")}
    rows, labels = read_inputs(model, inputs, given)
    arguments: dict[str, Any] = {**options, **labels}
    seed = options.get("seed", 0)
    with seeded(stream("probe"), device_of(model).type):
        tap = LayerTap(model, layer, rows)
    if not allow_bypass:
        tap.refuse_bypass()
    # A file that is written must never hold a pass that only a summary has earned.
    writes_files = bool(options.get("report") or options.get("risks"))
    vectors, is_summarised = _released(tap, rows, seed, whole=writes_files)
    caveats = _model_warnings(tap, rows, is_summarised)
    result = _audit_vectors(vectors, caveats, **arguments)
    # A summary can show a leak, and cannot show that there is none.
    if is_summarised and result.passed:
        vectors, _ = _released(tap, rows, seed, whole=True)
        caveats = _model_warnings(tap, rows, is_summarised=False)
        result = _audit_vectors(vectors, caveats, **arguments)
    result["inversion"] = _inversion(vectors, rows, seed, options.get("device", "auto"))
    if path := options.get("report"):
        # The audit wrote its report before the inversion was known.
        result.save_report(path)
    for caveat in caveats:
        warnings.warn(caveat.text, stacklevel=3)
    return result


def _audit_vectors(
    vectors: Floats,
    caveats: list[RunWarning],
    secret: Any = None,
    task: Any = None,
    person: Any = None,
    **options: Any,
) -> Result:
    """Audits a layer's output. The record and the report hold the `caveats` as warnings."""
    spec, source = specify("audit", vectors, secret, task, person, options)
    assert isinstance(source, InMemory)
    found = (*source.frame.warnings, *caveats)
    return audit_source(spec, replace(source, frame=replace(source.frame, warnings=found)))


@checked
def harden(
    model: nn.Module,
    layer: str,
    inputs: Any,
    secret: Any,
    task: Any,
    person: Any = None,
    *,
    defense: DefenseName = "bottleneck",
    settings: Settings | None = None,
    criterion: Criterion | None = None,
    allow_bypass: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> nn.Module:
    """Retrains a copy of a PyTorch model, so that the output of one layer gives away less.

    It takes the arguments of `audit_model`, and those below. It measures nothing, so audit the
    copy afterwards, on other rows.

    Args:
        task: Each row's class number. The model's result must hold a logit for each class, or one
            logit for two classes.
        defense: A defense that trains an encoder, as a name or a subclass of `TorchDefense`.
        settings: The defense's settings, such as `{"epochs": 8}`.
        criterion: For a result that is not logits, the loss as `criterion(result, task)`.
        seed: Seeds the training.
        device: Where to train: `"auto"`, `"cpu"` or `"cuda"`.

    Returns:
        The trained copy, in evaluation mode and on the device of `model`.
    """
    _check_model(model)
    check_device(device)
    encoder, configured = _encoder_and_defense(defense, settings or {})
    if secret is None or task is None:
        raise InputError("`harden` needs a `secret` to hide, and a `task` to keep.")
    rows, labels = read_inputs(model, inputs, {"secret": secret, "task": task, "person": person})
    with seeded(stream("probe"), device_of(model).type):
        tap = LayerTap(copied(model), layer, rows)
        if not allow_bypass:
            tap.refuse_bypass()
        model_task = _model_task(tap, rows, labels["task"], criterion)

    vectors, _ = _released(tap, rows, seed)
    assigned = assign_roles(*frame_and_roles(vectors, **labels), "release")
    data, numbers = assigned.dataset, Table(assigned.rows[:, None].astype(np.float64))
    rng, values = stream(seed, "harden"), vectors[assigned.rows]
    fitted_on = Rows(numbers, data.tasks, data.secrets, data.person, rng, values, unit=units(data))
    setup = TrainingSetup(encoder.holding(model_task), choose_device(device))
    (release,) = fit_releases([(configured, fitted_on)], setup)
    hardened = finished_model(release).to(device_of(model))
    earlier = _hardened_on.get(weights_sha256(model), set())
    _hardened_on[weights_sha256(hardened)] = earlier | set(rows.row_hashes())
    return hardened


def _check_model(model: nn.Module) -> None:
    if any(isinstance(each, torch.jit.ScriptModule) for each in model.modules()):
        raise InputError("A TorchScript module calls no hooks. Pass the module that it came from.")


def _encoder_and_defense(name: DefenseName, settings: Settings) -> tuple[SplitEncoder, Defense]:
    cls = catalog.defense(name)
    if not issubclass(cls, TorchDefense):
        choices = (n for n, each in catalog.defenses().items() if issubclass(each, TorchDefense))
        raise InputError(f"{cls.name} trains no model. Choices: {', '.join(choices)}.")
    check_keys(settings, valid_keys({"defense": cls, "encoder": SplitEncoder}))
    encoder = SplitEncoder.configured(settings_for(settings, "encoder", SplitEncoder))
    return encoder, configured_defense(RunSpec(cls, settings=settings), encoder, "table")


def _model_task(
    tap: LayerTap, rows: ModelInputs, task: Any, criterion: Criterion | None
) -> ModelTask:
    """Checks that the model's result can be trained on the task, by trying three rows."""
    if isinstance(task, Mapping):
        columns = list(task.values())
        task = columns[0] if len(columns) == 1 else np.column_stack(columns)
    values = np.asarray(task)
    if not criterion and values.shape[1:] == (1,):
        values = values[:, 0]
    is_numeric = values.dtype.kind in "biuf" and bool(np.isfinite(values).all())
    is_classes = is_numeric and values.ndim == 1 and np.all((values % 1 == 0) & (values >= 0))
    if not (is_numeric if criterion else is_classes):
        raise InputError(
            "`task` must give every row the number of its class among the model's outputs, from 0. "
            "For other numbers, also pass `criterion`."
        )
    answers = torch.tensor(values.astype(np.float32 if values.dtype.kind == "f" else np.int64))
    largest = values.reshape(len(values), -1).max(1).argmax()
    tried, place = np.array([0, 1, largest]), device_of(tap.model)
    with evaluating(tap.model):
        batch = rows[tried].to(place)
        result = tap.result(batch, tap.output(batch))
        classes = max(result[0].numel(), 2) if result.ndim in (1, 2) else 0
        if not criterion and values.max() >= classes:
            raise InputError(
                f"`task` has the class {values.max():g}, and for 3 rows the model's result has "
                f"the shape {tuple(result.shape)}. If that is not logits, pass `criterion`."
            )
        try:
            (criterion or class_loss)(result, answers[tried].to(place))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The task's loss fails: {first_line(error)}") from error
    return ModelTask(tap, rows, answers, criterion or class_loss)


def _released(
    tap: LayerTap, rows: ModelInputs, seed: int, whole: bool = False
) -> tuple[Floats, bool]:
    """Returns the layer's output as vectors, and whether they are only a summary of it."""
    device, parts = device_of(tap.model), []
    output: list[Tensor] = []
    with evaluating(tap.model), seeded(stream(seed, "release"), device.type):
        for batch in rows.batches(READING_BATCH):
            batch = batch.to(device)
            output = tap.output(batch)
            parts.append(to_array(tap.vectors(output, batch.mask, whole)))
    return np.concatenate(parts), tap.is_summarised(output) and not whole


def _inversion(vectors: Floats, rows: ModelInputs, seed: int, device: str) -> dict[str, Any] | None:
    """Rebuilds numbers by regression, and tokens by the attacks that recover a text's words."""
    tokens = rows.tokens()
    if tokens is None:
        return rebuild_inputs(vectors, to_array(rows.main.float()).reshape(len(rows), -1), seed)
    # A token that every row has, such as the one that starts a text, gives nothing away.
    counts = Counter(token for row in tokens for token in set(row))
    texts = [" ".join(f"t{token}" for token in row if counts[token] < len(rows)) for row in tokens]
    try:
        recovered = audit(
            vectors, recover=texts, attack="linear", folds=1, seed=seed, device=device
        )
    except InputError as error:
        warnings.warn(f"The tokens cannot be scored for inversion: {error}", stacklevel=4)
        return None
    (leak,) = recovered["leakage"].values()
    return {"metric": "token-f1"} | {
        k: leak[k] for k in ("value", "low", "high", "chance", "attack")
    }


def _model_warnings(tap: LayerTap, rows: ModelInputs, is_summarised: bool) -> list[RunWarning]:
    found = []
    if is_summarised:
        found.append(
            f"The output of {tap.name!r} is large, so the attackers saw a summary of it, and may "
            "have missed a leak. With fail_above, a pass is confirmed on every value."
        )
    fitted = _hardened_on.get(weights_sha256(tap.model)) if _hardened_on else None
    if fitted and (count := sum(each in fitted for each in rows.row_hashes())):
        found.append(
            f"The model was hardened on {count:,} of these {len(rows):,} rows, and may hide their "
            "secrets better than those of new rows. Audit it on other rows."
        )
    caveats = list(map(WarningKind.WEAK_PROTOCOL, found))
    if rows.was_shuffled:
        caveats.append(
            WarningKind.UNSURE_MATCH(
                "The DataLoader shuffles, so the labels were matched to the rows in the order of "
                "its dataset. If they are in another order, make them fields of the batches."
            )
        )
    return caveats
