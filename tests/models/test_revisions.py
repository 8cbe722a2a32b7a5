import json
import re
import shutil

import huggingface_hub
import pytest
from builders import score, some_reviews
from tiny_models import tiny_encoder

from veilbench.core.errors import InputError
from veilbench.core.record import Record
from veilbench.models.encoders.pretrained import hub
from veilbench.models.encoders.pretrained.hub import find_model

COMMITS = {None: "a" * 40, "v1": "b" * 40, "refs/pr/7": "c" * 40}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("model"))


@pytest.fixture
def mock_hub(model, home, monkeypatch):
    def download(name, revision, **_):
        assert name == "some/model"
        return shutil.copytree(model, home / "snapshots" / COMMITS[revision], dirs_exist_ok=True)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(hub, "_download", hub._download.__wrapped__)


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("revision", COMMITS)
def test_the_record_holds_the_commit_and_compares_with_one_that_has_none(revision):
    name = f"some/model@{revision}" if revision else "some/model"
    record = score(some_reviews(), encoder=f"hf:{name}")
    saved = json.loads(record.to_json())
    assert saved["encoder"].pop("revision") == COMMITS[revision]
    assert "revision" not in saved["encoder"]["settings"]
    assert Record.model_validate(saved).conditions == record.conditions


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize("name", ["model@v1", "some/model@v1", "./ends@"])
def test_a_folder_has_no_revision_even_with_an_at_in_its_name(model, name):
    folder = shutil.copytree(model, name)
    found = find_model(name)
    assert found.folder.samefile(folder)
    assert found.revision is None


@pytest.mark.usefixtures("mock_hub")
@pytest.mark.parametrize(
    ("name", "cause"), [("some/model@", "after its @"), ("some/model@absent", "name and revision")]
)
def test_a_bad_revision_is_named_as_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        find_model(name)


def test_the_hub_gives_the_same_model_again_by_its_commit():
    latest = find_model("sentence-transformers/all-MiniLM-L6-v2")
    assert re.fullmatch("[0-9a-f]{40}", latest.revision)
    pinned = find_model(f"{latest.name}@{latest.revision}")
    assert (pinned.revision, pinned.sha256) == (latest.revision, latest.sha256)
