"""The real Hub client, against a loopback server that has the Hub's routes and layout."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants
from support.datafiles import cases_of, hub_parquet, pairs, write

from kurabe.core.errors import KurabeError
from kurabe.data.cases import pool_source
from kurabe.data.source import Source

CARD = """\
---
dataset_info:
- config_name: ja
  features:
  - name: label
    dtype:
      class_label:
        names: {'0': no, '1': yes}
configs:
- config_name: en
  data_files:
  - {split: validation, path: english/held_out.csv}
- config_name: ja
  data_files: japanese/*.jsonl
---
# A dataset
"""
REPOSITORIES = {
    ("acme/films", "main"): {
        ".gitattributes": b"",
        "README.md": b"No front matter.",
        "plain_text/test-00000-of-00002.parquet": hub_parquet(["bad"], [0]),
        "plain_text/test-00001-of-00002.parquet": hub_parquet(["good"], [1]),
        "plain_text/train-00000-of-00001.parquet": hub_parquet(["fine"], [1]),
        "plain_text/unsupervised-00000-of-00001.parquet": hub_parquet(["new"], [-1]),
    },
    ("acme/multi", "main"): {
        "README.md": CARD.encode(),
        "english/held_out.csv": b"text,label\nhello,a\n",
        "japanese/all.jsonl": b'{"text": "x", "label": 1}\n',
    },
    ("acme/scripted", "main"): {"scripted.py": b"", "dataset_infos.json": b"{}"},
    ("acme/scripted", "refs/convert/parquet"): {
        "default/test/0000.parquet": hub_parquet(["z"], [0])
    },
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.asked.append(path)
        for (name, revision), files in REPOSITORIES.items():
            commit = hashlib.sha1(revision.encode()).hexdigest()
            if path == f"/api/datasets/{name}/tree/{revision}":
                tree = [{"type": "file", "path": file, "size": 1, "oid": "0"} for file in files]
                return self.reply(200, json.dumps(tree).encode(), {})
            for version in (revision, commit):
                file = path.removeprefix(f"/datasets/{name}/resolve/{version}/")
                if file in files:
                    etag = hashlib.sha1(files[file]).hexdigest()
                    return self.reply(200, files[file], {"X-Repo-Commit": commit, "ETag": etag})
        return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        downloads = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", downloads)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def test_a_split_is_read_from_its_shards_and_nothing_else_is_fetched(hub):
    cases = cases_of("hf:acme/films:test")
    assert pairs(cases) == [("bad", 0), ("good", 1)]
    assert (cases.profile.label_names, cases.warnings) == (("neg", "pos"), [])
    assert all("acme/films" in path and "train" not in path for path in hub.asked)


def test_with_no_split_the_test_split_is_read_and_named(hub):
    assert "read the split 'test'" in cases_of("hf:acme/films/plain_text").warnings[0]


def test_the_pool_is_the_train_split(hub):
    assert pool_source(Source("hf:acme/films:test"), None).path == "hf:acme/films:train"
    assert pool_source(Source("mine.csv"), "hf:acme/films").path == "hf:acme/films:train"
    assert pool_source(Source("hf:acme/films:train"), None) is None
    assert pool_source(Source("hf:acme/multi/en"), None) is None


def test_the_card_names_configurations_splits_and_labels(hub):
    assert pairs(cases_of("hf:acme/multi/en:dev")) == [("hello", "a")]
    assert cases_of("hf:acme/multi/ja:train").profile.label_names == ("no", "yes")


def test_a_scripted_dataset_is_read_from_its_parquet_conversion(hub):
    assert pairs(cases_of("hf:acme/scripted:test")) == [("z", 0)]


def test_offline_what_was_downloaded_is_read(hub, monkeypatch):
    cases_of("hf:acme/films:test")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.asked.clear()
    assert len(cases_of("hf:acme/films:test")) == 2
    with pytest.raises(KurabeError, match="not in the local cache"):
        cases_of("hf:acme/multi/en")
    assert hub.asked == []


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("hf:imdb", "not of the form hf:OWNER/DATASET"),
        ("hf:acme/nothing", "no such dataset"),
        ("hf:acme/films:tets", "Did you mean 'test'"),
        ("hf:acme/films:unsupervised", "labels are hidden.*films:train has them"),
        ("hf:acme/multi", "several configurations.*en, ja"),
        ("hf:acme/multi/fr", "no configuration 'fr'"),
    ],
)
def test_faults(hub, reference, message):
    with pytest.raises(KurabeError, match=message):
        cases_of(reference)


def test_a_folder_with_the_hubs_layout(tmp_path):
    for file, content in REPOSITORIES["acme/films", "main"].items():
        write(tmp_path, file, content)
    assert len(cases_of(f"hf:{tmp_path}:test")) == 2
    assert pool_source(Source(f"hf:{tmp_path}"), None).path == f"hf:{tmp_path}:train"
    (tmp_path / "plain_text/test-00001-of-00002.parquet").unlink()
    with pytest.raises(KurabeError, match="some of its files are missing"):
        cases_of(f"hf:{tmp_path}:test")
