import json
from dataclasses import asdict

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import retr
from retr.server.access import Access
from retr.server.app import create_app
from serving import KEY
from support import RERANKER, write_jsonl

RECORDS = [
    {"id": "a/1", "title": "River", "text": "🙂 Stone bread.", "team": "red", "year": 2020},
    {"id": "b", "title": "Garden", "text": "Window winter.", "team": "red", "year": 2024},
    {"id": "c", "title": "Secret", "text": "Stone engine.", "team": "blue", "year": 2024},
]


def client_of(index, **access):
    return TestClient(create_app(index, Access(**access)), base_url="http://localhost:8000")


def post(client, path, status=200, **body):
    response = client.post(path, json=body)
    assert response.status_code == status, response.text
    return response.json()


def plain(results):
    return json.loads(json.dumps([asdict(result) for result in results]))


def without_highlights(hits):
    return [{name: value for name, value in hit.items() if name != "highlights"} for hit in hits]


@pytest.fixture
def filled(index):
    index.add(RECORDS)
    return index


@pytest.fixture
def client(filled):
    return client_of(filled, writable=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"rerank": False, "explain": True}, {"mode": "keyword", "k": 2}, {"contains": "loaf", "min_relevance": 0.0}],
)
def test_served_hits_equal_the_sdks(examples, options):
    client, queries, where = client_of(examples), ["why is my bread flat", "frost"], {"minutes": {"$gte": 2}}
    expected = [plain(examples.search(query, where=where, **options)) for query in queries]
    assert without_highlights(post(client, "/search", query=queries[0], filter=where, **options)["hits"]) == expected[0]
    batch = post(client, "/search/batch", queries=queries, filter=where, **options)["results"]
    assert [without_highlights(found["hits"]) for found in batch] == expected


def test_other_answers_equal_the_sdks(new_index, calibrated):
    index = new_index(model=calibrated, reranker=RERANKER)
    index.add(RECORDS)
    client, texts = client_of(index), ["river stone", "river bread"]
    assert post(client, "/match", records=["Rivers"])["matches"] == plain(index.match(["Rivers"]))
    matched = post(client, "/match", records=["stone river"], candidates=texts, k=2)["matches"]
    assert matched == plain(retr.match(["stone river"], texts, 2, model=calibrated))
    [same] = plain([retr.similarity(*texts, model=calibrated)])
    assert post(client, "/similarity", first=texts[0], second=texts[1]) == same
    assert post(client, "/similarity/batch", pairs=[texts])["results"] == [same]
    ranked = post(client, "/rerank", query="a loaf", texts=texts)["results"]
    assert ranked == plain(retr.rerank("a loaf", texts, model=RERANKER))
    tagged = retr.annotate("She opens the door.", "pos").to_dict()
    assert post(client, "/annotate", text=tagged["text"], stages=["pos"]) == tagged
    assert post(client, "/annotate/batch", texts=[tagged["text"]], stages=["pos"])["results"] == [tagged]
    assert without_highlights(post(client, "/similar", id="b")["hits"]) == plain(index.similar("b"))


def test_highlights_count_code_points(client):
    [hit] = post(client, "/search", query="stones of the river", k=1, highlight=True)["hits"]
    assert hit["highlights"] == {"title": [[0, 5]], "text": [[2, 7]]}


def test_documents_are_written_read_and_deleted(client, filled):
    assert post(client, "/documents", documents=[{"id": "b", "text": "new"}, {"id": 4, "text": "x"}])["updated"] == 1
    assert client.put("/documents/d/e", json={"text": "horse"}).json()["added"] == 1
    assert client.put("/documents/f", json={"id": "b", "text": "horse"}).status_code == 422
    assert client.get("/documents/d/e").json() == filled.get("d/e") == {"id": "d/e", "text": "horse"}
    assert client.delete("/documents/a/1").json() == {"deleted": ["a/1"]}
    assert client.delete("/documents/a/1").status_code == client.get("/documents/a/1").status_code == 404
    assert post(client, "/documents/delete", filter={"team": "blue"}) == {"deleted": ["c"]}
    for body in ({}, {"filter": {}}, {"filter": {"$and": []}}):
        post(client, "/documents/delete", 422, **body)
    listed = client.get("/documents?limit=2&offset=1").json()
    assert (listed["total"], listed["documents"]) == (3, plain(filled.documents()[1:]))


def test_a_record_that_is_written_back_is_read_as_its_source_was(index, tmp_path):
    record = {"id": 7, "sku": "k1", "text": "river", "specs": "horse"}
    index.add(write_jsonl(tmp_path / "shop.jsonl", [record]), id="sku", text=["text", "specs"])
    assert client_of(index, writable=True).put("/documents/k1", json=record | {"price": 2}).json()["updated"] == 1
    assert [hit.id for hit in index.search("horse", mode="keyword")] == ["k1"]


def test_a_scope_that_fails_tells_nothing(index):
    index.add({"text": "river", "code": "1"})
    client = client_of(index.within("code::INT = 1"))
    index.add({"text": "stone", "code": "Secret"})
    response = client.get("/health")
    assert (response.status_code, "Secret" in response.text) == (503, False)


def test_half_an_emoji_is_no_fault(client):
    body = json.dumps({"records": [{"text": "river \ud800"}]})
    response = client.post("/match", content=body, headers={"Content-Type": "application/json"})
    assert response.json()["matches"][0]["left"] == {"text": "river ?"}


def test_a_bad_record_writes_nothing(client, filled):
    detail = post(client, "/documents", 422, documents=[{"id": "new", "text": "x"}, {"id": [1], "text": "y"}])["detail"]
    assert "record 2" in detail
    assert list(filled.export()) == RECORDS


def test_the_server_is_read_only_by_default(filled):
    client = client_of(filled)
    post(client, "/documents", 403, documents=RECORDS)
    post(client, "/documents/delete", 403, ids=["b"])
    assert (
        client.put("/documents/b", json={"text": "x"}).status_code == client.delete("/documents/b").status_code == 403
    )
    assert list(filled.export()) == RECORDS


def test_a_scope_confines_every_route(filled):
    client = client_of(filled.within("team = 'red'"), writable=True)
    widening = {"$or": [{"team": "blue"}, {"year": {"$gt": 0}}]}
    for answer in (
        post(client, "/search", query="stone engine", filter=widening),
        post(client, "/search/batch", queries=["stone engine"]),
        post(client, "/similar", id="b"),
        post(client, "/match", records=["Secrets engine"], k=3)["matches"][0]["right"],
        post(client, "/facets", fields=["team", "title"], ids=["b", "c"]),
        post(client, "/documents/query", ids=["b", "c"]),
        client.get("/documents").json(),
    ):
        assert "Secret" not in str(answer)
        assert "blue" not in str(answer)
    assert client.get("/info").json()["documents"] == 2
    assert "retr_documents 2.0" in client.get("/metrics").text
    assert client.get("/documents/c").status_code == client.delete("/documents/c").status_code == 404
    post(client, "/similar", 404, id="c")
    post(client, "/documents", 403, documents=[{"id": "c", "text": "mine now", "team": "red"}])
    post(client, "/documents", 403, documents=[{"id": "d", "text": "planted", "team": "blue"}])
    assert post(client, "/documents/delete", filter={"year": 2024}) == {"deleted": ["b"]}
    assert filled.get("c") == RECORDS[2]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/search", {"query": "a", "filter": "year > 0"}, "filter: Input should be a valid dictionary"),
        ("/search", {"query": "a", "where": "year > 0"}, "where: Extra inputs"),
        ("/search", {"query": "a", "filter": {"yaer": 1}}, "Did you mean `year`"),
        ("/search", {"query": "a", "filter": {"\ud800": 1}}, "no field"),
        ("/search", {"query": " "}, "query is empty"),
        ("/search", {"query": "a", "k": 1001}, "k: Input should be less than or equal to 1000"),
        ("/search/batch", {"queries": ["a"] * 101}, "at most 100 items"),
        ("/search/batch", {"queries": ["a"] * 11, "k": 1000}, "limit is 10,000"),
        ("/match", {"records": ["a b"] * 101, "candidates": ["a b"] * 101, "all": True}, "limit is 10,000"),
        ("/documents", {"documents": [{"id": 1, "text": "a"}, {"id": 1, "text": "b"}]}, "have the id '1'"),
        ("/match", {"records": "corpus.jsonl"}, "valid list"),
        ("/documents", {"documents": ["corpus.jsonl"]}, "valid dictionary"),
        ("/similarity", {"first": "a", "second": "b", "model": "other"}, "model: Extra inputs"),
        ("/annotate", {"text": "a", "stages": ["pos=folder"]}, "There is no stage 'pos=folder'"),
    ],
)
def test_a_bad_request_is_named(client, path, body, message):
    response = client.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_a_bad_body_is_refused(client):
    def send(content, kind="application/json"):
        return client.post("/search", content=content, headers={"Content-Type": kind})

    assert "not JSON" in send("{query").json()["detail"]
    assert "Content-Type: application/json" in send('{"query": "a"}', "text/plain").json()["detail"]
    assert send("[" * 100_000).status_code == 400
    assert send(b" " * (11 << 20)).status_code == send(b" " * (1 << 20) for _ in range(11)).status_code == 413


def test_a_text_that_names_a_file_is_only_text(client, tmp_path):
    (file := tmp_path / "private.txt").write_text("hidden words")
    assert "hidden" not in str(post(client, "/match", records=[str(file)], candidates=[str(file)]))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "search.example"}, 200),
        ({"Origin": "https://app.example"}, 200),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_web_pages_cannot_reach_the_server(filled, headers, status):
    client = client_of(filled, allowed_hosts=("search.example",), allowed_origins=("https://app.example",))
    response = client.get("/documents/b", headers=headers)
    assert response.status_code == status
    is_shared = headers.get("Origin") == "https://app.example"
    assert ("access-control-allow-origin" in response.headers) == is_shared


def test_a_key_guards_all_but_the_page(filled):
    client = client_of(filled, api_key=KEY)
    paths = [path.replace("{id}", "b") for path in client.get("/openapi.json").json()["paths"] if path != "/health"]
    for path in [*paths, "/metrics"]:
        for headers in ({}, {"Authorization": f"Bearer {KEY}x"}):
            assert (
                client.get(path, headers=headers).status_code == client.post(path, headers=headers).status_code == 401
            )
    assert client.get("/info", headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
    assert all(client.get(path).status_code == 200 for path in ("/", "/page/main.js", "/health"))


@pytest.mark.parametrize("access", [{"host": "0.0.0.0"}, {"host": ""}, {"api_key": ""}, {"allowed_origins": ("*",)}])
def test_unsafe_settings_are_refused(access):
    with pytest.raises(retr.UsageError):
        Access(**access)


def test_the_servers_folders_are_not_told(client, filled):
    assert str(filled.path.parent) not in client.get("/info").text
    (filled.path / "retr-manifest.json").write_text("{")
    for response in (client.get("/health"), client.post("/search", json={"query": "a"})):
        assert response.status_code == 503
        assert str(filled.path) not in response.text


def test_metrics_count_by_route(client):
    for path in ("/documents/b", "/documents/c", "/made-up"):
        client.get(path)
    [requests] = (f for f in text_string_to_metric_families(client.get("/metrics").text) if f.name == "retr_requests")
    assert {(*sample.labels.values(), sample.value) for sample in requests.samples} == {
        ("get", "200", 2),
        ("other", "404", 1),
    }
