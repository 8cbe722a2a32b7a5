"""`veilbench.load`: a saved release as a service uses it."""

import copy
import re
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import torch
from made_tables import people
from pydantic import Field
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

import veilbench
from veilbench import Defense, Protector
from veilbench.core.errors import InputError
from veilbench.io.dataframe import Column, Frame
from veilbench.io.source import Source
from veilbench.models import boosting
from veilbench.release import saving
from veilbench.release.loading import apply_saved, load_release
from veilbench.release.output import Output
from veilbench.release.text_embedding import TextEmbedding
from veilbench.runner import catalog

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures/release-format-1"
QUICK = "--secret gender --attack linear --folds 1 --output out.csv --save release"
ABCD = list("abcd")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def embedded(text, texts):
    return text.added_to(Frame("texts", [Column.of(text.column, texts)])).columns[-1].cells


def said(work, *given):
    """Returns the warnings of a call as one text, and checks that they point at the caller."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work(*given)
    assert {each.filename for each in caught} <= {__file__}
    return " ".join(str(each.message) for each in caught)


def saved_again(folder, **options):
    veilbench.load(folder, **options).save("again")
    assert Path("again/release.json").read_text() == Path(folder, "release.json").read_text()
    return veilbench.load("again", **options)


@pytest.fixture
def rows(home):
    people().to_csv("rows.csv", index=False)
    return people()


@pytest.fixture
def erased(rows):
    Protector("leace").fit(rows[ABCD], sensitive_features=rows.gender).save("release")
    return veilbench.load("release")


@pytest.mark.parametrize(
    "name", ["none", "laplace", "observed", "inlp", "prediction", "bottleneck"]
)
def test_format_1_gives_what_the_command_gave(home, fixed_noise, name):
    expected, rows = pd.read_csv(FIXTURES / name / "expected.csv"), FIXTURES / "rows.csv"
    veilbench.load(FIXTURES / name).save("again")
    for release in map(veilbench.load, (FIXTURES / name, "again")):
        np.testing.assert_allclose(release.transform(pd.read_csv(rows)), expected, atol=1e-5)
        assert list(release.get_feature_names_out()) == list(expected)


@pytest.mark.slow
def test_a_release_of_named_columns_takes_an_array_and_equals_the_command(bench, rows):
    assert bench(f"protect rows.csv --defense leace --features a,b,c,d {QUICK}").status == 0
    new = people(seed=1)
    new.loc[0, "a"], new.loc[1, "b"] = np.nan, -np.inf
    new.to_parquet("new.parquet")
    assert bench("protect new.parquet --load release --output more.parquet").status == 0
    release, wanted = saved_again("release"), pd.read_parquet("more.parquet")
    for same in (new, new[ABCD], new[ABCD].to_numpy(), pd.DataFrame(new[ABCD].to_numpy())):
        np.testing.assert_array_equal(release.transform(same), wanted)


@pytest.mark.parametrize("form", ["frame", "array", "objects"])
def test_the_command_takes_what_a_protector_saved(bench, rows, form):
    values = rows[ABCD].to_numpy(object if form == "objects" else float)
    given = rows[ABCD] if form == "frame" else values
    fitted = Protector("inlp").fit(given, sensitive_features=rows.gender)
    fitted.save("release")
    np.save("rows.npy", values.astype(float))
    rows[ABCD].to_csv("bare.csv", index=False, header=False)
    file = {"frame": "rows.csv", "array": "rows.npy", "objects": "bare.csv"}[form]
    done = bench(f"protect {file} --load release --output out.parquet")
    assert done.status == 0
    assert apply_saved(Source(file), Path("release"), Output(Path("again.npy"))).warnings
    wanted = pd.read_parquet("out.parquet")
    for release in (fitted, veilbench.load("release")):
        np.testing.assert_allclose(release.transform(given), wanted, rtol=0, atol=1e-12)


FORMS = {
    "float64": lambda values: values,
    "float32": lambda values: values.astype(np.float32),
    "objects": lambda values: values.astype(object),
    "list": lambda values: values.tolist(),
    "tensor": lambda values: torch.tensor(values, dtype=torch.float32, requires_grad=True),
    "pandas": lambda values: pd.Series(values) if values.ndim == 1 else pd.DataFrame(values),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_vector_gives_one_vector_and_the_input_is_left_alone(erased, rows, form):
    values = rows[ABCD].to_numpy(copy=True)[:5]
    wanted = erased.transform(rows[:5])
    for method in (erased.transform, erased.queries):
        for part in (0, slice(1), slice(4), slice(None)):
            found = method(FORMS[form](values[part]))
            np.testing.assert_allclose(found, wanted[part], atol=1e-5, strict=True)
    np.testing.assert_array_equal(values, rows[ABCD][:5])


def test_one_row_may_have_names_words_and_vectors(rows):
    frame = rows[["a", "gender"]].assign(vector=rows[ABCD].to_numpy().tolist())
    fitted = Protector("none").fit(frame)
    wanted, (a, gender, vector) = fitted.transform(frame)[3], frame.iloc[3]
    for row in (frame.iloc[3, ::-1], [a, gender, vector], frame.to_numpy()[3]):
        np.testing.assert_array_equal(fitted.transform(row), wanted, strict=True)
    fitted.set_output(transform="pandas")
    assert fitted.transform(frame.iloc[3]).equals(fitted.transform(frame[3:4].reset_index()))


def test_a_flat_input_is_a_batch_for_a_release_of_one_column(rows):
    Protector("none").fit(rows.a.to_numpy()).save("release")
    assert veilbench.load("release").transform([1.0, 2.0]).tolist() == [[1], [2]]


def test_places_in_a_file_without_a_header_are_not_taken_for_names(bench, rows):
    rows[["a", "b", "gender"]].to_csv("rows.csv", index=False, header=False)
    bench(f"protect rows.csv --defense none {QUICK.replace('gender', '3')}")
    release, frame = veilbench.load("release"), pd.read_csv("rows.csv", header=None)
    np.testing.assert_array_equal(release.transform(frame[[0, 1]]), rows[["a", "b"]])
    with pytest.raises(ValueError, match=r"\b3\b.*\b2\b"):
        release.transform(frame)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (np.ones(3), "3"),
        (np.ones((4, 5)), "5"),
        (np.ones((0, 4)), None),
        ([], None),
        ([[1, 2, 3, 4], [1, 2]], "2"),
        (["w", "x", "y", "z"], r"row 1: a\b"),
        (np.ones(4, complex), "(?i)complex"),
        ("a text", "str"),
        (None, "None"),
        (object(), "X"),
        (pd.DataFrame(np.eye(4), columns=list("abce")), "'d'"),
        (pd.Series(np.ones(4), list("wxyz")), "'a'"),
    ],
)
def test_bad_rows_are_named(erased, given, named):
    with pytest.raises(InputError, match=named):
        erased.transform(given)


def test_bad_folders_are_named(erased, home):
    narrowed = shutil.copytree(FIXTURES / "inlp", home / "narrowed") / "release.json"
    narrowed.write_text(narrowed.read_text().replace('"width": 2', '"width": 1'))
    (home / "release.json").write_text("{}")
    for work, named in (
        (lambda: veilbench.load("nowhere"), "nowhere"),
        (lambda: veilbench.load(None), "None"),
        (lambda: veilbench.load("narrowed"), "narrowed"),
        (lambda: veilbench.load("release", "inlp"), "leace"),
        (lambda: erased.save("rows.csv"), "rows.csv"),
        (lambda: erased.save(home, overwrite=True), "release.json"),
    ):
        with pytest.raises(InputError, match=named):
            work()
    assert (home / "release.json").read_text() == "{}"
    with pytest.raises(NotFittedError):
        Protector().save("new")


def test_an_old_release_states_the_epsilon_of_its_noise_whatever_its_sentence_says(home):
    stored = shutil.copytree(FIXTURES / "laplace", home / "edited") / "release.json"
    stored.write_text(stored.read_text().replace("= 10 ", "= 0.25 "))
    guarantee = load_release(home / "edited").guarantee
    assert ("10" in guarantee, "0.25" in guarantee) == (True, False)


@dataclass(frozen=True)
class Scaled:
    by: float

    def __call__(self, values, rng):
        values *= self.by
        return values


class Scale(Defense):
    name = "scale"
    by: float = 2

    def fit(self, rows):
        return Scaled(self.by)


def test_a_plug_ins_release_needs_its_class(home):
    Protector(Scale, {"by": 3}).fit(values := np.eye(4)).save("release")
    with pytest.raises(ValueError, match="defense=CLASS"):
        veilbench.load("release")
    release = saved_again("release", defense=Scale)
    for same in (release, copy.deepcopy(release), clone(release).fit(values)):
        np.testing.assert_array_equal(same.transform(values), 3 * np.eye(4))


class Nested(Scale):
    name = "nested"
    options: dict[str, Any] = Field(default_factory=dict)


def test_a_plug_ins_nested_settings_are_saved_as_they_are(home):
    # The keys `part` and `array` also have a meaning in the saved format.
    options = {"part": "gaps", "array": [1, [2.5, None]], "by column": {"a": {"on": True}}}
    Protector(Nested, {"options": options}).fit(np.eye(4)).save("release")
    release = saved_again("release", defense=Nested)
    assert release.settings == {"by": 2, "options": options}
    np.testing.assert_array_equal(release.transform(np.eye(4)), 2 * np.eye(4))


def test_a_saved_guarantee_still_knows_its_rows(rows):
    Protector("laplace", {"epsilon": 37}).fit(rows[ABCD][:200]).save("release")
    release, values = saved_again("release"), rows[ABCD].to_numpy(np.float32)
    assert "37" in said(release.transform, values[:200])
    assert not said(release.transform, values[200:])
    assert not said(release.queries, values[7])


def test_the_commands_guarantee_is_warned_of_as_by_load(bench, rows):
    bench(f"protect rows.csv --defense laplace --set epsilon=37 --features a,b,c,d {QUICK}")
    release = saved_again("release")
    assert "37" in said(release.transform, rows[ABCD].to_numpy())
    assert not said(release.transform, people(seed=1))
    # Only the old release names its columns after categories that were not chosen privately.
    assert said(veilbench.load, FIXTURES / "laplace")
    assert not said(veilbench.load, FIXTURES.parent / "release-format-3/laplace")


@pytest.mark.slow
def test_ceilings_do_not_cover_fitted_rows_or_people(bench, home):
    rows = people(1000).assign(user=range(1000))
    rows.to_csv("rows.csv", index=False)
    how = "--defense prediction --set bins=2 --task passed --person user --prove"
    assert bench(f"protect rows.csv {how} {QUICK}").status == 0
    release, new = saved_again("release"), people(seed=1)
    assert said(release.transform, rows[ABCD].to_numpy()[:20])
    assert "user" in said(release.transform, new.assign(user=range(300)))
    assert not said(release.transform, new.assign(user=range(2000, 2300)))
    assert not said(release.transform, new[ABCD].to_numpy())


def test_queries_have_less_noise_and_always_the_same(rows):
    values = rows[ABCD].to_numpy().clip(-1, 1)
    fitted = Protector("laplace").fit(values)
    np.testing.assert_array_equal(fitted.queries(values), fitted.queries(values))
    assert np.std(fitted.queries(values) - values) < np.std(fitted.transform(values) - values) / 4


@pytest.mark.slow
def test_a_release_of_texts_takes_them_or_their_vectors(home):
    from tiny_models import tiny_encoder

    text = TextEmbedding.of("body", tiny_encoder(home / "model"))
    texts = ["good", "very bad", "the food was good", "bad service"]
    vectors = embedded(text, texts)
    Protector("none").fit({text.feature: vectors}).save("release")
    saved = replace(saving.load(home / "release", catalog.defenses()), text=text)
    saving.write(saving.packed(saved, Defense), home / "release")
    release = saved_again("release")
    frames = pd.DataFrame({"Body": texts, "other": 1}), pd.DataFrame(vectors)
    for same in (texts, np.array(texts), pd.Series(texts), vectors, *frames):
        np.testing.assert_array_equal(release.transform(same), vectors)
    assert release.queries(texts[:1]).shape == (1, 32)
    new = [" ".join(texts * count) for count in range(1, 17)]
    np.testing.assert_allclose(in_threads(release.transform, new), embedded(text, new), atol=1e-5)


def in_threads(work, inputs):
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            return np.array(list(pool.map(work, inputs)))
    finally:
        sys.setswitchinterval(usual)


def test_threads_agree_and_reading_dates_leaves_the_warning_filters(rows):
    days = pd.date_range("2024-05-13", periods=len(rows)).strftime("%B %d, %Y")
    frame = rows[ABCD].assign(day=days)
    fitted = Protector("leace").fit(frame, sensitive_features=rows.gender)
    batches = [frame[at : at + 2] for at in range(48)]
    wanted, filters = list(map(fitted.transform, batches)), list(warnings.filters)
    np.testing.assert_array_equal(in_threads(fitted.transform, batches), wanted)
    assert warnings.filters == filters


def test_trees_leave_the_limit_that_all_threads_share(monkeypatch):
    release, seen, usual = (
        veilbench.load(FIXTURES / "prediction"),
        set(),
        boosting.class_probabilities,
    )

    def watched(*given):
        seen.update(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        return usual(*given)

    monkeypatch.setattr(boosting, "class_probabilities", watched)
    with threadpool_limits(2, "blas"):
        release.transform([1.0, "x", [0.5, 0.5]])
    assert 1 not in seen


@pytest.mark.parametrize("name", ["laplace", "bottleneck"])
@pytest.mark.real_noise
def test_threads_never_get_the_same_noise(name):
    release, row = veilbench.load(FIXTURES / name), [1.0, "x", [0.5, 0.5]]
    assert len(np.unique(in_threads(release.transform, [row] * 100), axis=0)) == 100


def test_the_manuals_example_finds_the_right_neighbours(home):
    pytest.importorskip("faiss")
    rng = np.random.default_rng(0)
    topics, groups = np.repeat(np.arange(50), 10), rng.integers(2, size=500)
    centres = rng.normal(size=(50, 384))
    embeddings = centres[topics] + rng.normal(0, 0.5, (500, 384)) + groups[:, None]
    names = {"embeddings": embeddings.astype(np.float32), "groups": groups, "question": centres[7]}
    manual = (ROOT / "docs/audit-embeddings.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.S)
    exec(example, names)
    assert sorted(names["neighbours"][0]) == list(range(70, 80))
    # faiss and PyTorch each bring an OpenMP of their own.
    stored, query = names["stored"], names["unit"](names["release"].queries(centres[7]))
    exact = (torch.tensor(query) @ torch.tensor(stored).T).topk(10)
    np.testing.assert_array_equal(names["neighbours"], exact.indices)
