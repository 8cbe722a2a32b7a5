import re

import numpy as np
import pandas as pd
import pytest
from made_tables import SAVERS, people

from veilbench.core.errors import InputError
from veilbench.io import limits
from veilbench.io.folders import locate
from veilbench.io.formats import Source
from veilbench.io.roles import Roles, assign_roles


def dataset(path, secrets=("gender",), labels=None, **more):
    roles = Roles(secrets, **more)
    return assign_roles(Source(str(path), labels and str(labels)).read(roles.named), roles).dataset


@pytest.fixture
def saved(tmp_path):
    def call(frame, secrets=("gender",), csv=None, **roles):
        frame.to_csv(tmp_path / "rows.csv", **{"index": False} | (csv or {}))
        return dataset(tmp_path / "rows.csv", secrets, **roles)

    return call


def assert_is_the_table(data):
    frame = people()
    np.testing.assert_array_equal(data.inputs.values, frame[list("abcd")])
    assert data.secrets[0].values.tolist() == (frame.gender != frame.gender[0]).tolist()
    assert data.tasks[0].values.tolist() == (frame.passed != frame.passed[0]).tolist()
    assert not data.warnings


@pytest.mark.parametrize("way", SAVERS)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, way):
    SAVERS[way](people(), tmp_path / "rows")
    assert_is_the_table(dataset(tmp_path / "rows", tasks=["passed"]))


def test_an_array_with_a_table_of_labels_and_a_file_without_a_header(tmp_path, saved):
    np.save(tmp_path / "x.npy", people()[list("abcd")].to_numpy())
    people()[["gender", "passed"]].to_csv(labels := tmp_path / "y.csv")
    assert_is_the_table(dataset(tmp_path / "x.npy", labels=labels, tasks=["passed"]))
    assert_is_the_table(saved(people(), ["5"], {"header": False}, tasks=["6"]))
    assert_is_the_table(saved(people(), ["5"], tasks=["6"]))


def test_gaps_in_any_spelling_are_gaps(saved):
    frame = people().astype(object)
    frame.loc[:5, "a"] = ["", "NA", "n/a", "null", "#N/A", "NaN"]
    frame.loc[10:12, "gender"] = ["", "None", "NULL"]
    data = saved(frame)
    assert data.dropped == {"no usable gender": 3}
    assert np.isnan(data.inputs.values).sum(axis=0).tolist() == [6, 0, 0, 0, 0]


def test_a_common_none_is_an_answer(saved):
    data = saved(people().assign(gender=["none", "some", "much"] * 100))
    assert (data.secrets[0].classes, data.dropped) == (3, {})


def test_decorated_numbers_dates_and_categories_keep_their_meaning(saved):
    frame = people()[["gender"]].assign(
        price=["$1,234.50", "$7.00"] * 150,
        day=["1970-01-02", "1970-01-03"] * 150,
        town=["Oslo", " oslo", "Bergen"] * 99 + ["Hell", "Voss", ""],
    )
    table = saved(frame).inputs
    assert table.columns == (
        "price",
        "day",
        "town=bergen",
        "town=oslo",
        "town (other)",
        "town (order)",
    )
    assert table.values[:2, :5].tolist() == [[1234.5, 86_400, 0, 1, 0], [7, 172_800, 0, 1, 0]]
    assert len(set(table.values[-3:, -1])) == 3


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%m-%Y %H:%M"],
)
def test_a_date_is_the_same_in_any_one_spelling(tmp_path, form):
    days = pd.date_range("2024-05-01", periods=300)

    def read(spelling):
        spelled = [re.sub(r"^0", "", day.strftime(spelling)) for day in days]
        people().assign(born=spelled[::-1], day=spelled).to_csv(tmp_path / "rows", index=False)
        frame, roles = Source(str(tmp_path / "rows")).read(), Roles(["born"], features=["day"])
        return assign_roles(frame, roles, purpose="audit").dataset

    assert read(form).inputs.values.ravel().tolist() == [day.timestamp() for day in days]
    assert read(form).secrets[0].values.tolist() == read("%Y-%m-%d").secrets[0].values.tolist()


def test_a_day_that_could_be_a_month_is_not_guessed(saved):
    data = saved(people().assign(day=["01/02/2024", "03/04/2024"] * 150))
    assert "day=01/02/2024" in data.inputs.columns
    assert "tells the day from the month" in data.warnings[0].text


def test_a_numeric_secret_is_binned_and_says_how(saved):
    frame = people().assign(age=np.arange(300) // 5 + 20)
    data = saved(frame, ["age"])
    assert np.bincount(data.secrets[0].values).tolist() == [75] * 4
    assert "up to 34, up to 49, up to 64, over 64" in data.notes[-1]
    assert saved(frame, ["age"], bins=0).secrets[0].classes == 60


def test_ids_keep_their_zeros_and_a_person_as_secret_means_identity(saved):
    data = saved(people().assign(user=["007", "07", "7"] * 100), ["user"], person="User")
    assert (data.people, data.secrets[0].kind) == (3, "identity")


@pytest.mark.parametrize(
    ("column", "values", "warning"),
    [
        ("ticket", lambda f: [f"T-{n * 7}" for n in range(300)], "ticket looks like an id"),
        ("title", lambda f: np.where(f.gender == "Weiblich", "Ms", "Mr"), "a copy of gender"),
        ("who", lambda f: f.gender + (f.index % 30).astype(str), "if who names them, add --person"),
        ("note", lambda f: [f"it was all fine {n}" for n in range(300)], "only with --text"),
    ],
)
def test_suspicious_columns_are_pointed_out(saved, column, values, warning):
    found = saved(people().assign(**{column: values})).warnings
    assert any(warning in each.text for each in found if each.kind in ("suspect-column", "copy"))


def test_with_text_no_other_column_is_used_unless_named(saved):
    frame = people().assign(said=[f"word {n}" for n in range(300)])
    assert saved(frame, text="said").inputs.beside is None
    assert saved(frame, text="said", features=["a"]).inputs.beside.shape == (300, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><p>Sign in", "a web page"),
        (b"a,gendre\n1,x\n", "Did you mean 'gendre'?"),
        (b"a,gender\n", "header but no rows"),
        (b"a,gender\n1,x\n2,X\n", "only one value"),
        (b"a,gender,gender\n1,x,y\n", "2 columns named"),
        (b"a,b,gender\n1,2,x\n1,2,y\n3,4,y\n1,\n", "line 5, has 2 values"),
        (b"a;gender\n" + b"1,234;x\n2.5;y\n" * 9, "line 2: a '1,234' has a comma"),
        (b"a,gender\n" + b"[1 2],x\n[1 2 3],y\n" * 9, "line 3: a has 3 values"),
        (b"a,gender\n" + b"[1 2 ... 3],x\n[1 2 ... 3],y\n" * 9, "was shortened"),
        (b'{"a": 1, "gender": "x"}\n{"a": ', "line 2, is not valid JSON"),
        (b'// Exported\n[{"a": 1, "gender": "x"}]', "is not valid JSON"),
        (b"\x80\x04\x95", "is a pickle"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\3\4 and no more", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "rows").write_bytes(content)
    with pytest.raises(InputError) as refusal:
        dataset(tmp_path / "rows")
    assert cause in str(refusal.value)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "x.npz", gender=np.array([{}, {}]))
    with pytest.raises(InputError, match="Python objects"):
        dataset(tmp_path / "x.npz")


def test_a_table_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 299)
    with pytest.raises(InputError, match="limit of 299 rows"):
        saved(people())


@pytest.mark.parametrize(
    ("file", "roles", "rows"),
    [
        ("b2w/b2w-10k.csv", {"secrets": ["reviewer_gender"], "text": "review_text"}, 9500),
        ("b2w/b2w-10k.csv", {"secrets": ["reviewer_birth_year"], "person": "reviewer_id"}, 9400),
        ("trustpilot-sample/denmark_total.csv", {"secrets": ["2", "3"], "text": "1"}, 820),
        ("trustpilot-sample/de.csv", {"secrets": ["gender", "age"], "text": "text"}, 4800),
    ],
)
def test_real_files_work_as_they_are(file, roles, rows):
    if (path := locate([file])) is None:
        pytest.skip(f"needs {file}: set VEILBENCH_DATA")
    data = dataset(path, **roles)
    assert len(data) >= rows
    assert all(2 <= secret.classes <= 4 for secret in data.secrets)


@pytest.mark.parametrize(
    "spell",
    [
        lambda n, x: "unknown" if n % 9 == 0 else x,
        lambda n, x: f"{x} cm",
        lambda n, x: f"59.9,{x}",
        lambda n, x: f"tensor([0.5, {x}], grad_fn=<AddBackward0>)",
    ],
)
def test_numbers_among_words_are_not_lost(saved, spell):
    frame = people()
    spelled = [spell(n, f"{x:.5f}") for n, x in enumerate(frame.a)]
    values = saved(frame[["gender"]].assign(a=spelled)).inputs.values
    assert np.mean(values[:, -1] == frame.a) > 0.85


def test_a_word_among_the_numbers_of_a_secret_is_a_class(saved):
    ages = ["90+" if n < 12 else n for n in range(300)]
    assert np.bincount(saved(people().assign(age=ages), ["age"]).secrets[0].values)[0] == 12


@pytest.mark.parametrize("quoted", [[5], [5, 9]])
def test_a_stray_quote_swallows_no_row(tmp_path, quoted):
    rows = (f"{'xy'[n % 2]}\t{chr(34) * (n in quoted)}fine\n" for n in range(2, 40))
    (tmp_path / "rows").write_text("gender\tsaid\n" + "".join(rows))
    with pytest.raises(InputError, match="line 5, opens a quote"):
        dataset(tmp_path / "rows")
