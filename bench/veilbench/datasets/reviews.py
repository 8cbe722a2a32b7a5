"""Reviews with a rating, whose authors' gender and age are the secrets."""

import ast
import io
import json
import math
import re
import warnings
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_pascal

from veilbench.datasets.corpus import Corpus, CorpusFromFiles, Demographic, Missing
from veilbench.datasets.loader import LoadOptions
from veilbench.io.archives import plain_path, text_members
from veilbench.io.delimited import NamedColumns, likely_separator, records
from veilbench.io.parsing import number
from veilbench.io.text import limited_lines, read_text

YOUNGER_THAN, OLDER_THAN = 35, 45
POSSIBLE_AGES = range(10, 101)
MOST_LINE_CHARACTERS = 2_000_000

HOVY = "Hovy, Johannsen and Søgaard 2015"
NO_LICENCE = "No licence was found. The reviews are by real people: check that your use is allowed."


def _rating(value: object) -> int | Missing:
    stars = number(str(value))
    return int(stars) if stars in (1, 2, 3, 4, 5) else Missing("no rating from 1 to 5")


def _gender(value: object) -> str | Missing:
    known = {"f": "female", "female": "female", "m": "male", "male": "male"}
    return known.get(str(value).strip().casefold(), Missing("no gender"))


def _age(birth_year: object, date: object) -> str | Missing:
    """At the review's date."""
    born, year = number(str(birth_year)), re.search(r"(?<!\d)(19|20)\d\d(?!\d)", str(date))
    if not math.isfinite(born):
        return Missing("no birth year")
    if not year:
        return Missing("no date with a four-digit year")
    age = int(year[0]) - int(born)
    if age not in POSSIBLE_AGES:
        return Missing("an impossible age")
    if YOUNGER_THAN <= age <= OLDER_THAN:
        return Missing(f"aged {YOUNGER_THAN} to {OLDER_THAN}")
    return "younger" if age < YOUNGER_THAN else "older"


class _Reviews(Demographic, CorpusFromFiles):
    tasks = ("rating",)


class _Trustpilot(_Reviews):
    origin = f"{HOVY}. Supply the publisher's zip file."
    terms = NO_LICENCE

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus, seen, first_broken = Corpus(), set(), ""
        for name, stream in text_members(paths, (".jsonl", ".json", ".tmp")):
            for place, line in enumerate(limited_lines(stream, MOST_LINE_CHARACTERS), 1):
                if line is not None and not line.strip():
                    continue
                if (user := _literal(line)) is None:
                    corpus.dropped["a malformed, overlong or too deeply nested line"] += 1
                    first_broken = first_broken or f"{plain_path(name).name}, line {place}"
                    continue
                author = str(user.get("user_id") or f"{name}:{place}")
                if author in seen:
                    corpus.dropped["a user seen before"] += 1
                    continue
                seen.add(author)
                _add_first_review(corpus, user, str(len(seen)))
        if first_broken:
            corpus.notes.append(f"The first unreadable line is {first_broken}.")
        return corpus


def _literal(line: str | None) -> dict[str, Any] | None:
    """Each line is a Python literal. It is parsed, never run."""
    for parse in (ast.literal_eval, json.loads):
        try:
            with warnings.catch_warnings(action="ignore"):
                user = parse((line or "").strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            continue
        return user if isinstance(user, dict) and "reviews" in user else None
    return None


def _add_first_review(corpus: Corpus, user: dict[str, Any], author: str) -> None:
    reviews = user["reviews"]
    if not (isinstance(reviews, list) and reviews and isinstance(review := reviews[0], dict)):
        corpus.dropped["no review"] += 1
        return
    body = review.get("text")
    parts = [review.get("title"), *(body if isinstance(body, list) else [body])]
    corpus.add(
        " ".join(part for part in parts if isinstance(part, str)),
        author=author,
        rating=_rating(review.get("rating")),
        gender=_gender(user.get("gender")),
        age=_age(user.get("birth_year"), review.get("date")),
    )


def _country(code: str, file: str, people: str) -> type[_Trustpilot]:
    body = {
        "__module__": __name__,
        "__doc__": f"Each {people} user's first review.",
        "name": f"trustpilot-{code}",
        "patterns": (f"trustpilot/{file}*.zip", f"trustpilot/{file}*"),
    }
    return type(f"Trustpilot{to_pascal(file)}", (_Trustpilot,), body)


TrustpilotDenmark = _country("dk", "denmark", "Danish")
TrustpilotFrance = _country("fr", "france", "French")
TrustpilotGermany = _country("de", "germany", "German")
TrustpilotUnitedKingdom = _country("uk", "united_kingdom", "British")
TrustpilotUnitedStates = _country("us", "united_states", "American")


class TrustpilotSample(_Reviews):
    """824 Trustpilot reviews, mostly in English."""

    name = "trustpilot-sample"
    origin = f"{HOVY}, as copied on GitHub at icmpnorequest/DASFAA2021_DMVMT."
    terms = NO_LICENCE
    patterns = ("trustpilot-sample/denmark_total.csv",)

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        corpus = Corpus(notes=["The file has age classes only, so older means 40 and over."])
        (path,) = paths
        content = read_text(path)
        groups = {0.0: "younger", 1.0: "younger", 2.0: "younger", 3.0: "older"}
        for _, row in records(io.StringIO(content), likely_separator(content, path), path):
            text, age, gender, rating, *_ = [*row, "", "", ""]
            group = groups.get(number(age), Missing("no age class from 0 to 3"))
            corpus.add(text, rating=_rating(rating), gender=_gender(gender), age=group)
        return corpus


class B2w(_Reviews):
    """Product reviews in Portuguese, which stand in for Trustpilot at a useful size."""

    name = "b2w"
    origin = "B2W-Reviews01, by Real, Oshiro and Mafra 2019 at B2W Digital; all of it, or a part."
    terms = "CC BY-NC-SA 4.0."
    patterns = ("b2w/b2w-10k.csv", "b2w/*.csv")
    unseen = ("category",)

    def prepare(self, paths: list[Path], options: LoadOptions) -> Corpus:
        columns = (
            *("review_title", "review_text", "site_category_lv1", "overall_rating"),
            *("reviewer_id", "reviewer_gender", "reviewer_birth_year", "submission_date"),
        )
        corpus, first_in = Corpus(), dict[tuple[str, ...], Path]()
        rows = (
            (path, row)
            for path in paths
            for _, row in NamedColumns(io.StringIO(read_text(path)), path, columns)
        )
        for path, row in rows:
            if row is None:
                corpus.dropped["values that do not fit the columns"] += 1
                continue
            if first_in.setdefault(tuple(row), path) != path:
                corpus.dropped["a review that another file holds too"] += 1
                continue
            title, text, category, rating, author, gender, born, date = (
                "" if cell.casefold() == "null" else cell for cell in row
            )
            corpus.add(
                f"{title} {text}",
                author=author or Missing("no reviewer id"),
                rating=_rating(rating),
                category=category.casefold(),
                gender=_gender(gender),
                age=_age(born, date),
            )
        return corpus
