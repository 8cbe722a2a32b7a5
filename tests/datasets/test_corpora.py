"""The text datasets, on made-up files and on the real ones."""

import io
import json
import tarfile
import zipfile
from unittest import mock

import numpy as np
import pytest
from tiny_models import SURNAMES, tiny_tagger

from veilbench.core.errors import InputError
from veilbench.core.splits import make_splits
from veilbench.datasets import blog
from veilbench.models.pretrained import people_named
from veilbench.runner import catalog


def load(name, source, **settings):
    return catalog.datasets()[name](source=str(source), **settings).load()


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return tiny_tagger(tmp_path_factory.mktemp("tagger"))


def user(number, gender="F", born="1990", **review):
    first = {"date": "2014-03-01T10:00:00.1234567+00:00", "rating": "5", "title": "Fine"}
    first |= {"text": ["So", f"far {number}"]} | review
    reviews = [first, {**first, "title": "Second"}]
    return repr({"user_id": number, "gender": gender, "birth_year": born, "reviews": reviews})


@pytest.mark.parametrize(
    ("name", "country"),
    [
        ("dk", "denmark"),
        ("fr", "france"),
        ("de", "germany"),
        ("uk", "united_kingdom"),
        ("us", "united_states"),
    ],
)
def test_trustpilot_keeps_first_reviews_and_counts_the_rest(home, name, country):
    lines = [
        user(1),
        user(2, "M", 1960, rating=1, title=None, date="2014-03-01T10:00:00.123Z").replace(
            "'So'", r"u'S\xf8 \ud83d\ude00'"
        ),
        user(3, born=1979),
        user(4, born=1969),
        user(5, None),
        user(6).replace("'gender': 'F', ", ""),
        user(7, rating=None),
        user(8, title=None, text=None),
        user(9, born=None),
        "__import__('pathlib').Path('ran').touch()",
        "[" * 100_000,
        "{'reviews': " + "-" * 100_000 + "1}",
        user(10)[:-9],
    ]
    (home / "data/trustpilot").mkdir(parents=True)
    file = f"{country}.auto-adjusted_gender.NUTS-regions.jsonl"
    with zipfile.ZipFile(home / f"data/trustpilot/{file}.zip", "w") as archive:
        archive.writestr(f"../../{file}", "\n".join(lines))
    data = catalog.datasets()[f"trustpilot-{name}"]().load()
    assert data.inputs.values == ("Fine So far 1", "Sø 😀 far 2")
    labels = data.labelled.tasks + data.secrets
    assert [each.values.tolist() for each in labels] == [[1, 0], [0, 1], [1, 0]]
    assert data.dropped == {
        "a malformed, overlong or too deeply nested line": 4,
        "aged 35 to 45": 2,
        "no gender": 2,
        "no rating from 1 to 5": 1,
        "no text": 1,
        "no birth year": 1,
    }
    assert f"{file}, line 10" in data.notes[0]
    assert sorted(path.name for path in home.iterdir()) == ["cache", "data"]


def test_demo_puts_the_secrets_before_the_text(tmp_path):
    (tmp_path / "users.jsonl").write_text(user(1))
    data = load("trustpilot-us", tmp_path / "users.jsonl", demo=True)
    assert data.inputs.values == ("gender_female age_younger Fine So far 1",)


def test_a_built_in_corpus_is_cached_until_its_file_changes_and_a_users_never(home, monkeypatch):
    source = home / "users.jsonl"
    loader = catalog.datasets()["trustpilot-uk"]
    prepare = mock.create_autospec(loader.prepare, side_effect=loader.prepare)
    monkeypatch.setattr(loader, "prepare", prepare)
    source.write_text(f"{user(1)}\nbroken")
    load("trustpilot-uk", source)
    assert not list(home.rglob("prepared"))
    monkeypatch.setattr(loader, "paths", lambda self: [source])
    first, second = (loader().load() for _ in range(2))
    assert prepare.call_count == 2
    assert first.sha256() == second.sha256()
    assert (first.dropped, first.notes) == (second.dropped, second.notes)
    source.write_text(user(2))
    assert loader().load().inputs.values == ("Fine So far 2",)


def test_blog_posts_survive_broken_xml_and_any_encoding(tmp_path):
    page = "<Blog><date>3,juillet,2004</date><post>{}</post><post> </post><post>a < b & c</Blog>"
    files = {
        "1.female.15.Student.Leo.xml": page.format("café&nbsp;noir").encode("cp1252"),
        "../2.male.33.Arts.Leo.xml": page.format("naïve 日本").encode(),
        "/3.male.40.Arts.Leo.xml": page.format("wide").encode("utf-16"),
    }
    with tarfile.open(tmp_path / "blogs.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    corpus = blog.read_posts(tmp_path / "blogs.tar.gz")
    assert corpus.column("text")[::2] == ["café noir", "naïve 日本", "wide"]
    assert corpus.column("text")[1::2] == ["a < b & c"] * 3
    assert corpus.dropped == {"no text": 3}
    assert [path.name for path in tmp_path.iterdir()] == ["blogs.tar.gz"]


@pytest.fixture
def blogs(home):
    rng = np.random.default_rng(0)
    (home / "blogs").mkdir()
    for author in range(60):
        posts = (
            " ".join(f"w{topic}x{word}" for word in rng.integers(8, size=30))
            for topic in rng.integers(14, size=12)
        )
        name = f"{author}.{('male', 'female')[author % 5 % 2]}.{(15, 25, 40)[author % 3]}.x.Leo.xml"
        (home / "blogs" / name).write_text("".join(f"<post>{post}</post>" for post in posts))
    return home / "blogs"


@pytest.mark.slow
def test_blog_topics_are_seeded_and_the_groups_balanced(home, blogs, monkeypatch):
    data = load("blog", blogs)
    monkeypatch.setenv("VEILBENCH_CACHE", str(home / "another"))
    assert load("blog", blogs).sha256() == data.sha256()
    gender, age = data.secrets
    assert len(set(np.bincount(2 * gender.values + age.values))) == 1
    assert len(data) + sum(data.dropped.values()) == 720
    assert data.dropped["aged 20 to 29"] == 240
    assert "model-labelled" in data.notes[0]


def test_balancing_the_blogs_does_not_let_an_authors_number_of_posts_reveal_their_age(blogs):
    for author in range(100, 180):
        posts = "".join(f"<post>w0x{post % 8} a{author}p{post}</post>" for post in range(12))
        (blogs / f"{author}.{('male', 'female')[author % 2]}.15.x.Leo.xml").write_text(posts)
    data = load("blog", blogs)
    assert data.dropped["to balance gender and age"] > 900
    assert set(np.unique(data.person, return_counts=True)[1]) == {12}


def test_of_equally_common_words_the_topic_model_keeps_the_first():
    totals = np.tile([2, 5, 2, 1], 500)
    expected = sorted([*range(1, 2000, 4), *range(0, 200, 2)])
    assert blog.commonest_words(totals, 600).tolist() == expected


def test_blog_keeps_posts_of_mixed_topics_unless_the_papers_filter_is_asked_for(blogs):
    mixed = " ".join(f"w{topic}x{word}" for topic in range(14) for word in range(3))
    (blogs / "99.male.15.x.Leo.xml").write_text(f"<post>{mixed}</post>")
    every, papers = load("blog", blogs), load("blog", blogs, topic_share=0.8)
    assert not any("no topic" in reason for reason in every.dropped)
    assert papers.dropped["no topic over 0.8"] >= 1
    # Stored records without this setting used the paper's filter.
    assert (every.settings, papers.settings) == ({"topic_share": 0}, {})


def test_the_prepared_ag_file(tmp_path):
    lines = ['0\tA "quote\t0 2', "=" * 20, "3\tOther news\t1", '1\ta  "QUOTE\t2', "junk", "=" * 20]
    (tmp_path / "ag.txt").write_text("\n".join(lines))
    data = load("ag-news", tmp_path / "ag.txt")
    assert data.secrets[0].values.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 1]]
    assert data.together.tolist() == [0, 1, 0]
    assert data.dropped == {"not a label, a text and entities": 1}


def articles():
    return [(n % 2, f"Story {n}", ([*SURNAMES, "nobody"])[n % 4].title()) for n in range(200)]


def zhang(folder):
    rows = (f'"{t + 1}","{title}","It #39;s\\{who} again"' for t, title, who in articles())
    (folder / "news.csv").write_text("\n".join([*rows, '"9","No","class"']))


def original_xml(folder):
    rows = (
        f"<source>A & B</source><url>u</url><title>{title}</title><image/>"
        f"<category>{('World', 'Sports', 'Italia')[t]}</category>"
        f"<description>It&apos;s &lt;b&gt;{who}&lt;/b&gt; again</description><rank>5</rank>"
        for t, title, who in [*articles(), (2, "Other", "Alder")]
    )
    (folder / "news.xml").write_text(f"<all_news>{''.join(rows)}</all_news>")


def dw(folder):
    for n, (topic, title, who) in enumerate(articles()):
        (part := folder / ("train", "dev", "test")[n % 3]).mkdir(exist_ok=True)
        article = {"text": f"{title} It's {who} again", "categoryName": f"c{topic}", "teaser": "-"}
        (part / f"{n}.json").write_text(json.dumps(article))
    (folder / "dev/broken.json").write_text("{")


@pytest.mark.parametrize(
    ("name", "write"), [("ag-news", zhang), ("ag-news", original_xml), ("dw-news", dw)]
)
@pytest.mark.slow
def test_people_are_found_by_a_model_where_the_file_lacks_them(tmp_path, tagger, name, write):
    write(tmp_path)
    data = load(name, tmp_path, ner_model=tagger)
    assert len(data) + sum(data.dropped.values()) == 201
    assert 120 < len(data) < 150
    known = {f"{title} It's {who} again": (topic, who) for topic, title, who in articles()}
    topics, people = zip(*(known[text] for text in data.inputs.values), strict=True)
    assert data.secrets[0].values.sum(axis=1).tolist() == [1] * len(data)
    assert len(set(zip(people, data.secrets[0].values.argmax(axis=1), strict=True))) == 3
    assert len(set(zip(topics, data.tasks[0].values, strict=True))) == 2
    assert "model-labelled" in data.notes[0]


@pytest.mark.slow
def test_the_default_tagger_finds_people_even_far_into_a_text():
    late = "It rained all day on the hills. " * 90 + "The naturalist Charles Darwin said goodbye."
    texts = ["Charles Darwin sailed to Chile.", late, "Oslo"]
    found = people_named(texts, "dslim/bert-base-NER", "cpu", lambda share: None)
    assert found == [{"darwin"}, {"darwin"}, set()]


def test_b2w_with_semicolons_nulls_and_shifted_rows(tmp_path):
    head = "submission_date;reviewer_id;site_category_lv1;review_title;overall_rating;review_text"
    rows = [
        f"{head};reviewer_birth_year;reviewer_gender;;",
        '2018-01-01 00:11:28;a;Móveis;Bom;4;"Ótimo; chegou";1958.0;F;;',
        "2018-01-01 00:11:28;b;Livros;Mau;1;Ruim;null;M;;",
        "2018-01-01 00:11:28;c;Livros;Mau;1;Ruim;59;M;;",
        "2018-01-01 00:11:28;d;Livros;Mau;1;Ruim;a;b;c;1990;M",
    ]
    (tmp_path / "b2w.csv").write_text("\r\n".join(rows), encoding="cp1252")
    data = load("b2w", tmp_path / "b2w.csv")
    assert data.inputs.values == ("Bom Ótimo; chegou",)
    assert [(each.name, each.unseen) for each in data.tasks] == [
        ("rating", False),
        ("category", True),
    ]
    assert list(data.dropped.values()) == [1, 1, 1]


@pytest.mark.parametrize("content", [b"PK\3\4junk", None], ids=["damaged", "missing"])
def test_a_bad_archive_is_named(tmp_path, content):
    if content:
        (tmp_path / "denmark.zip").write_bytes(content)
    with pytest.raises(InputError, match=r"denmark\.zip"):
        load("trustpilot-dk", tmp_path / "denmark.zip")


@pytest.mark.parametrize(
    ("name", "in_the_file", "kept"),
    [("trustpilot-sample", 824, 824), ("b2w", 9999, 6444), ("ag-news", 14_571, 14_571)],
)
@pytest.mark.slow
def test_real_corpora_account_for_every_row_and_keep_duplicates_in_one_fold(
    real, name, in_the_file, kept
):
    data = real(name)
    assert (len(data), len(data) + sum(data.dropped.values())) == (kept, in_the_file)
    split, texts = make_splits(data, 0)[0], np.array(data.inputs.values, object)
    assert not set(texts[split.test]) & set(texts[split.known])
    assert not set(data.person[split.test]) & set(data.person[split.known])


@pytest.mark.slow
def test_no_real_blog_post_is_lost():
    if not blog.Blog.is_present():
        pytest.skip("needs the real data of blog: set VEILBENCH_DATA")
    corpus = blog.read_posts(*blog.Blog.located())
    assert (len(corpus.rows), corpus.dropped) == (100_193 - 8, {"no text": 8})
    assert len(set(corpus.column("author"))) == 19_319
