"""Datasets are read from the files and archives that their publishers ship."""

import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest

from veilbench.core.errors import InputError
from veilbench.datasets import blog, news
from veilbench.runner import catalog

OULAD = {
    "studentInfo.csv": "code_module,code_presentation,id_student,gender,highest_education,age_band,"
    "num_of_prev_attempts,studied_credits,disability,final_result\n"
    "AAA,2013J,1,M,HE Qualification,55<=,0,240,N,Pass\n"
    "AAA,2013J,2,F,No Formal quals,0-35,1,60,Y,Fail",
    "studentRegistration.csv": "code_module,code_presentation,id_student,date_registration\n"
    "AAA,2013J,1,-159\nAAA,2013J,2,?",
    "assessments.csv": "code_module,code_presentation,id_assessment,date,weight\n"
    "AAA,2013J,tma1,19,10",
    "studentAssessment.csv": "id_assessment,id_student,date_submitted,score\ntma1,1,18,80",
    # This file is damaged, so the tests fail if the loader opens it.
    "studentVle.csv": b"\x1f\x8bnot for reading",
}
EPM_HEADER = (
    "session,student_id,exercise,activity,start_time,end_time,idle_time,mouse_wheel,"
    "mouse_wheel_click,mouse_click_left,mouse_click_right,mouse_movement,keystroke\n"
)
EPM_LOGS = {
    f"Session {lab}/{who}": "".join(
        f"{lab}, {who}, Es_{lab}_1, {doing}, 3.10.2014 9:5:{at}, 3.10.2014 9:6:0, 0, 1, 0, "
        f"{who}, 0, {at}, 7\r\n"
        for at, doing in enumerate((f"Study_Es_{lab}_1", "Other"))
    )
    for lab in (1, 2)
    for who in (1, 2, 10)
}
GRADES = [
    ["Student Id", *(f"Session {lab}" for lab in range(2, 7))],
    *([who, grade, 0, 0, 0, None] for who, grade in ((1, 1), (2, 4.5), (10, 2))),
]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def load(name, source=""):
    return catalog.datasets()[name](source=str(source)).load()


def epm_files(logs=EPM_LOGS):
    book = openpyxl.Workbook()
    for row in GRADES:
        book.active.append(row)
    book.save(grades := io.BytesIO())
    files = {f"Data/Processes/{name}": log for name, log in logs.items()}
    files |= {"Data/intermediate_grades.xlsx": grades.getvalue(), "README.txt": "About"}
    files = {f"EPM Dataset 2/{name}": content for name, content in files.items()}
    return files | {"__MACOSX/EPM Dataset 2/Data/Processes/Session 2/._1": b"\0\5\26\7"}


@pytest.mark.parametrize(
    "name", ["oulad/a.zip", "anonymisedData.zip", "open+university+learning+analytics+dataset.zip"]
)
def test_oulad_zipped_is_oulad_unpacked(home, name):
    write(home / "unpacked", OULAD)
    write(home / "data", {name: zipped(OULAD)})
    data = load("oulad")
    assert data.sha256() == load("oulad", "unpacked").sha256()
    assert data.sha256() == load("oulad", home / "data" / name).sha256()
    assert data.inputs.values[:, data.inputs.columns.index("weighted_score")].tolist() == [8, 0]


def test_oulad_joins_ids_as_spreadsheets_rewrite_them_or_warns(home):
    def with_student(student):
        work = OULAD["studentAssessment.csv"].replace("tma1,1", f"TMA1,{student}")
        write(home / "data/oulad", OULAD | {"studentAssessment.csv": work})
        return load("oulad")

    assert with_student("1.0").sha256() == with_student("1").sha256()
    assert not with_student("1.0").warnings
    (warning,) = with_student("#1").warnings
    assert warning.kind == "partly-read"
    assert "studentAssessment" in warning.text


def test_a_second_copy_of_a_table_is_warned_of_if_it_differs(home):
    write(home / "data/oulad", OULAD | {"a.zip": zipped(OULAD)})
    assert not load("oulad").warnings
    write(home / "data/oulad", {"studentInfo.csv": OULAD["studentInfo.csv"].replace("240", "30")})
    data = load("oulad")
    assert 30 in data.inputs.values[0]
    (warning,) = data.warnings
    assert warning.kind == "partly-read"
    assert "studentInfo.csv" in warning.text


@pytest.mark.parametrize("form", ["unpacked", "zip", "zip in a zip", "both", "backslashes"])
def test_epm_as_published_is_the_joined_table(home, form):
    grades = "\n".join(",".join(str(cell or 0) for cell in row) for row in GRADES)
    joined = EPM_HEADER + "".join(EPM_LOGS.values())
    write(home / "joined", {"events.csv": joined, "intermediate_grades.csv": grades})
    files = epm_files()
    inner = {"EPMDataset .zip": zipped(files)}
    forms = {
        "unpacked": files,
        "zip": inner,
        "zip in a zip": {"educational+process+mining+epm.zip": zipped(inner)},
        "both": {f"epm/{name}": content for name, content in (files | inner).items()},
        "backslashes": {"epm.zip": zipped({n.replace("/", "\\"): c for n, c in files.items()})},
    }
    write(home / "data", forms[form])
    for data in (load("epm"), load("epm", "data")):
        assert (data.sha256(), data.warnings) == (load("epm", "joined").sha256(), ())
        assert data.tasks[0].values.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (epm_files({"Session 2/1": EPM_LOGS["Session 2/1"][:-9]}), "2/1, line 2"),
        (epm_files({"Session 2/1": EPM_LOGS["Session 2/1"][:-2] + ".243"}), "line 2.*keystroke"),
        (epm_files({}), r"epm\.zip.*events\.csv"),
        ({"Session 2/1": EPM_LOGS["Session 2/1"]}, "intermediate_grades"),
        (
            epm_files() | {"EPM Dataset 2/Data/intermediate_grades.xlsx": "junk"},
            r"intermediate_grades\.xlsx",
        ),
    ],
)
def test_what_an_epm_zip_lacks_is_named(home, files, named):
    write(home, {"epm.zip": zipped(files)})
    with pytest.raises(InputError, match=named):
        load("epm", "epm.zip")


ZHANG = {"train.csv": '"1","Up","Late"\n"2","Down","Early"', "test.csv": '"3","Left","Soon"'}
ZHANG_FOLDER = {
    f"ag_news_csv/{name}": content
    for name, content in (ZHANG | {"classes.txt": "World", "readme.txt": '"About\n\nit'}).items()
}


@pytest.mark.parametrize(
    "files",
    [ZHANG, ZHANG_FOLDER, {"a.zip": zipped(ZHANG_FOLDER)}, ZHANG | {"a.zip": zipped(ZHANG)}],
    ids=["loose", "folder", "zip", "both"],
)
def test_all_of_zhangs_files_are_read_unless_the_prepared_one_is_there(home, monkeypatch, files):
    monkeypatch.setattr(news, "people_named", lambda texts, *_: [{"a", "b"}] * len(texts))
    # The first article is held out to choose the people, so the other two are the rows.
    monkeypatch.setattr(news, "_holdout_mask", lambda texts: np.array(texts) == "Up Late")
    write(home / "data/ag-news", files)
    for source in ("", "data/ag-news"):
        data = load("ag-news", source)
        assert sorted(data.inputs.values) == ["Down Early", "Left Soon"]
        assert sum(data.dropped.values()) == 1
    write(home / "data/ag-news", {"ag_data.txt": "0\tOne\t0\n1\tTwo\t1"})
    assert load("ag-news").inputs.values == ("One", "Two")


def test_the_prepared_ag_file_is_never_taken_for_zhangs(home):
    write(home, {"tabs.txt": "1\tOne\t0\t\n2\tTwo\t0 1\t", "commas.csv": "1,One,0\n2,Two,0 1"})
    assert load("ag-news", "tabs.txt").secrets[0].values.tolist() == [[1, 0], [1, 1]]
    with pytest.raises(InputError, match=r"commas\.csv"):
        load("ag-news", "commas.csv")


def test_every_part_of_a_corpus_is_read_and_each_review_once(home):
    def user(number):
        review = {"date": "2014-03-01", "rating": 5, "text": [f"Review {number}"]}
        return json.dumps(
            {"user_id": number, "gender": "F", "birth_year": 1990, "reviews": [review]}
        )

    def table(*numbers):
        return (
            "submission_date,reviewer_id,site_category_lv1,review_title,overall_rating,review_text,"
            "reviewer_birth_year,reviewer_gender"
        ) + "".join(f"\n2018-01-01,{n},Books,Review,4,{n},1990,F" for n in numbers)

    for part, numbers in enumerate(((1, 2), (2, 3))):
        users = zipped({"users.jsonl": "\n".join(map(user, numbers))})
        files = {f"trustpilot/denmark{part}.zip": users, f"b2w/{part}.csv": table(*numbers)}
        write(home / "data", files | {"b2w/._0.csv": b"\0\5\26\7"})
    for name in ("trustpilot-dk", "b2w"):
        assert load(name).inputs.values == ("Review 1", "Review 2", "Review 3")


def test_blog_authors_are_found_behind_backslashes_and_in_every_archive(home):
    for author in (1, 2):
        posts = {rf"C:\my.blogs\{author}.male.33.Arts.Leo.xml": f"<post>Post {author}</post>"}
        write(home / "data/blog", {f"{author}.zip": zipped(posts), "copy.zip": zipped(posts)})
    assert blog.read_posts(*blog.Blog().paths()).column("author") == ["1", "2"]
