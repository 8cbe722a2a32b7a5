"""`audit_model` and `harden`, and each way in which they could miss a leak."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hardening import leak_and_accuracy, made_up, trained_model
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
from transformers import BertConfig, BertForSequenceClassification

import veilbench
from veilbench.api import models

QUICK = {"attack": "linear", "folds": 1}
INPUTS, SECRET, TASK = made_up(0, rows=300)
PAIRS = TensorDataset(INPUTS, torch.tensor(SECRET))
RECORDS = [{"input": row, "who": "ab"[each]} for row, each in zip(INPUTS, SECRET, strict=True)]


def split(device, *server):
    return nn.Sequential(OrderedDict(device=device, server=nn.Sequential(*server)))


class Custom(nn.Module):
    """Calls a function of its layer and its input."""

    def __init__(self, device, function):
        super().__init__()
        self.device, self.function = device, function

    def forward(self, values):
        return self.function(self.device, values)


def tiny_bert(rows=300, steps=6):
    """Returns a model, and tokens in which the secret's word stands at a random place."""
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = BertForSequenceClassification(BertConfig(vocab_size=40, num_hidden_layers=2, **shape))
    ids, lengths = torch.randint(5, 40, (rows, steps)), torch.randint(4, steps + 1, (rows, 1))
    ids[torch.arange(rows), torch.randint(4, (rows,))] = torch.tensor(1 + SECRET)
    mask = (torch.arange(steps) < lengths).long()
    return model, {"input_ids": ids * mask, "attention_mask": mask}


@pytest.fixture
def audited(monkeypatch):
    """Returns the vectors and the labels that `audit_model` gives to `audit`."""

    def record(vectors, caveats, **arguments):
        return {"vectors": vectors, "warnings": caveats, **arguments}

    monkeypatch.setattr(models, "_audit_vectors", record)
    monkeypatch.setattr(models, "_inversion", lambda *arguments: None)
    return veilbench.audit_model


def test_the_gate_and_the_inversion_follow_what_the_layer_keeps():
    values = torch.tensor(np.random.default_rng(0).normal(size=(600, 4))).float()
    half = nn.Linear(4, 2, bias=False)
    nn.init.eye_(half.weight)
    kept, dropped = (
        veilbench.audit_model(
            split(half), "device", values, values[:, at] > 0, fail_above=0.75, **QUICK
        )
        for at in (0, 3)
    )
    assert (kept["verdict"]["result"], dropped.passed) == ("fail", True)
    assert f"{kept['inversion']['value']:.3f}" in str(kept)
    assert kept.to_frame().value.tolist()[-1] == kept["inversion"]["value"]
    assert kept["inversion"]["low"] < 0.5 < kept["inversion"]["high"] < 0.65
    assert kept["inversion"]["best_column"]["value"] > 0.99


def test_dropout_is_off_and_a_later_in_place_layer_changes_nothing(audited):
    model = split(nn.Dropout(0.9), nn.ReLU(inplace=True), nn.BatchNorm1d(10).eval())
    before = INPUTS.clone()
    assert np.array_equal(audited(model, "device", INPUTS, SECRET)["vectors"], before)
    assert torch.equal(INPUTS, before)
    assert [each.training for each in model.modules()] == [True, True, True, True, False]
    assert not model.device._forward_hooks


def test_every_call_and_every_tensor_of_the_layer_is_attacked(audited):
    twice = Custom(nn.Identity(), lambda layer, x: layer(x[:, :4]).sum(1) + layer(x[:, 4:]).sum(1))
    assert np.array_equal(audited(twice, "device", INPUTS, SECRET)["vectors"], INPUTS)
    with pytest.raises(ValueError, match="2 times"):
        veilbench.harden(twice, "device", INPUTS, SECRET, TASK)
    # This LSTM has its rows on the second axis of all three tensors.
    lstm = Custom(nn.LSTM(5, 3), lambda layer, x: layer(x.view(-1, 2, 5).transpose(0, 1))[0][-1])
    vectors = audited(lstm, "device", INPUTS, SECRET)["vectors"]
    cells = lstm.device(INPUTS.view(-1, 2, 5).transpose(0, 1))[1][1][0].detach().numpy()
    assert all(np.isclose(vectors.T, column, atol=1e-6).all(1).any() for column in cells.T)


def test_a_length_that_the_server_reads_is_attacked_where_all_steps_are_equal(audited):
    class MaskedMean(nn.Module):
        def __init__(self):
            super().__init__()
            self.device = nn.Identity()

        def forward(self, steps, attention_mask):
            return (self.device(steps) * attention_mask).sum(1) / attention_mask.sum(1)

    mask = (torch.arange(4) < torch.tensor(2 + 2 * SECRET)[:, None]).long()
    inputs = {"steps": torch.ones(300, 4), "attention_mask": mask}
    assert np.array_equal(
        audited(MaskedMean(), "device", inputs, SECRET)["vectors"][:, -1], mask.sum(1)
    )


def test_labels_beside_a_shuffling_loader_pass_only_if_one_can_be_learned():
    loader, wrong = (
        DataLoader(PAIRS, 64, shuffle=True),
        np.random.default_rng(0).permutation(SECRET),
    )
    with pytest.warns(UserWarning, match="shuffles"):
        result = veilbench.audit_model(
            split(nn.Identity()), "device", loader, wrong, fail_above=0.99, **QUICK
        )
    assert not result.passed


def test_a_skip_connection_round_the_layer_is_refused(audited):
    model = Custom(nn.Linear(10, 2), lambda layer, x: layer(x) + 0.01 * x[:, :2])
    for function in (audited, veilbench.harden):
        with pytest.raises(ValueError, match="allow_bypass"):
            function(model, "device", INPUTS, SECRET, TASK)
    assert audited(model, "device", INPUTS, SECRET, allow_bypass=True)["vectors"].shape == (300, 2)


@pytest.mark.parametrize(
    ("inputs", "secret"),
    [
        (INPUTS.double().numpy(), SECRET),
        (DataLoader(PAIRS, 64, shuffle=True, drop_last=True), SECRET),
        (DataLoader(PAIRS, 64, shuffle=True), 1),
        (DataLoader(RECORDS, 64, shuffle=True), "who"),
    ],
)
def test_each_row_keeps_its_own_label(audited, inputs, secret):
    given = audited(split(nn.Identity()), "device", inputs, {"s": secret})
    order, usual = np.argsort(given["vectors"][:, 0]), np.argsort(INPUTS[:, 0].numpy())
    classes = np.unique(given["secret"]["s"], return_inverse=True)[1]
    assert np.array_equal(classes[order], SECRET[usual])


@pytest.mark.parametrize(
    ("layer", "inputs", "secret", "cause"),
    [
        ("devise", INPUTS, SECRET, "'device'"),
        ("device", INPUTS, SECRET[:9], "300 rows"),
        ("device", INPUTS, 0.5, "0.5"),
        ("device", INPUTS[:, :3], SECRET, r"\(2, 3\)"),
        ("device", ["a text"] * 300, SECRET, "tokenizer"),
        ("device", DataLoader(PAIRS, sampler=SubsetRandomSampler(range(99))), SECRET[:99], "99"),
    ],
)
def test_bad_input_is_named(layer, inputs, secret, cause):
    with pytest.raises(ValueError, match=cause):
        veilbench.audit_model(split(nn.Linear(10, 2)), layer, inputs, secret)


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        (TASK + 1, {}, "class 2"),
        (np.array(["no", "yes"])[TASK], {}, "from 0"),
        (TASK, {"defense": "laplace"}, "bottleneck"),
        (TASK, {"settings": {"strenght": 1}}, "'strength'"),
    ],
)
def test_harden_names_what_it_cannot_train(task, options, cause):
    with pytest.raises(ValueError, match=cause):
        veilbench.harden(split(nn.Linear(10, 2)), "device", INPUTS, SECRET, task, **options)


@pytest.mark.slow
def test_a_pass_on_a_summary_is_confirmed_on_every_value(monkeypatch):
    monkeypatch.setattr("veilbench.models.split.layer_tap.MAX_WHOLE_VALUES", 10)
    rng = np.random.default_rng(0)
    secret, values = rng.integers(2, size=600), rng.normal(size=(600, 4, 4))
    # This moves no mean, no maximum and no first value.
    values[:, 1:3, 1:3] = 1e-3 * (2 * secret[:, None, None] - 1) * np.array([[1, -1], [-1, 1]])
    values[:, 3, :], values[:, :, 3] = 9 + values[:, 3, :], 9 + values[:, :, 3]
    model = split(nn.Identity())
    with pytest.warns(UserWarning, match="summary"):
        summarised = veilbench.audit_model(model, "device", values, secret, **QUICK)
    gated = veilbench.audit_model(model, "device", values, secret, fail_above=0.75, **QUICK)
    assert (summarised["leakage"]["secret"]["high"] < 0.75, gated["verdict"]["result"]) == (
        True,
        "fail",
    )


def test_the_hardened_copy_has_the_same_weights_names_and_holds_its_noise(audited):
    model = trained_model(INPUTS, TASK, 0)
    before, settings = copy.deepcopy(model.state_dict()), {"epochs": 2, "levels": 4}
    safer, again = (
        veilbench.harden(model, "device", INPUTS, SECRET, TASK, settings=settings) for _ in range(2)
    )
    assert all(torch.equal(before[name], each) for name, each in model.state_dict().items())
    assert (model.training, len(model.device._forward_hooks)) == (True, 0)
    with pytest.warns(UserWarning, match="torch.export"):
        shapes = {name: each.shape for name, each in safer.state_dict().items()}
    assert shapes == {name: each.shape for name, each in before.items()}
    assert all(map(torch.equal, safer.parameters(), again.parameters()))
    released = copy.deepcopy(safer).eval().device
    assert released(INPUTS).shape == model.device(INPUTS).shape
    assert len(released(INPUTS).unique(dim=0)) == 4
    assert not torch.equal(released(INPUTS), released(INPUTS))
    with pytest.warns(UserWarning, match="100 of these 100"):
        assert audited(copy.deepcopy(safer), "device", INPUTS[:100], SECRET[:100])["warnings"]
    assert not audited(safer, "device", INPUTS + 1, SECRET)["warnings"]


@pytest.mark.slow
def test_an_exported_layer_is_protected_and_a_report_warns_of_fitted_rows(tmp_path):
    model, settings = trained_model(INPUTS, TASK, 0), {"epochs": 1, "levels": 4}
    safer = veilbench.harden(model, "device", INPUTS, SECRET, TASK, settings=settings)
    any_rows = ({0: torch.export.Dim("rows")},)
    exported = torch.export.export(safer.device, (INPUTS[:4],), dynamic_shapes=any_rows).module()
    assert len(exported(INPUTS).unique(dim=0)) == 4
    assert veilbench.audit_model(exported, "", INPUTS, SECRET, **QUICK)["status"] == "ok"
    assert len(nn.Sequential(*safer.device)(INPUTS).unique(dim=0)) == 4
    with pytest.warns(UserWarning, match="300 of these 300"):
        result = veilbench.audit_model(
            safer, "device", INPUTS, SECRET, report=tmp_path / "r.html", **QUICK
        )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "300 of these 300" in page
    assert f"{result['inversion']['value']:z.3f}" in page


@pytest.mark.parametrize("defense", ["gan", "adv-generation", "bottleneck"])
def test_a_transformer_is_hardened_between_its_layers(defense):
    model, tokens = tiny_bert()
    options = {"defense": defense, "settings": {"epochs": 1}}
    safer = veilbench.harden(model, "bert.encoder.layer.0", tokens, SECRET, TASK, **options)
    changed = [
        not torch.equal(*pair) for pair in zip(model.parameters(), safer.parameters(), strict=True)
    ]
    assert (changed[0], changed[-1]) == (True, True)
    assert safer(input_ids=tokens["input_ids"][:1, :3]).logits.shape == (1, 2)


@pytest.mark.slow
def test_a_word_is_found_wherever_it_stands_and_the_tokens_are_recovered():
    model, tokens = tiny_bert()
    result = veilbench.audit_model(model, "bert.encoder.layer.0", tokens, SECRET, **QUICK)
    assert result["leakage"]["secret"]["value"] > 0.9
    assert result["inversion"]["low"] > result["inversion"]["chance"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_bottleneck_hides_an_independent_secret_and_keeps_the_task(seed):
    leak_before, _ = leak_and_accuracy("none", seed, **QUICK)
    leak, accuracy = leak_and_accuracy("bottleneck", seed, folds=1)
    assert leak < 0.6 < 0.9 < min(leak_before, accuracy)


def test_the_verdict_names_a_secret_that_has_no_limit():
    secrets = {"limited": TASK, "free": SECRET}
    options = {"fail_above": {"limited": 1}, **QUICK}
    result = veilbench.audit_model(split(nn.Identity()), "device", INPUTS, secrets, **options)
    unjudged = [each["name"] for each in result["verdict"]["findings"] if each["limit"] is None]
    assert (result.passed, unjudged) == (True, ["free"])
