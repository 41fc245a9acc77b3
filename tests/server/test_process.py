import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters

from retr.indexers.lock import writer_lock
from serving import served
from support import RERANKER, cli, command, write_jsonl

RECORDS = [{"id": "1", "text": "river stone", "team": "red"}, {"id": "2", "text": "river bread", "team": "blue"}]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_commits_of_another_process_are_served(index, tmp_path):
    with served(index) as (address, _), httpx2.Client(base_url=address) as client:
        assert client.post("/search", json={"query": "stone"}).json()["hits"] == []
        cli("index", write_jsonl(tmp_path / "records.jsonl", RECORDS), "--index", index.path)
        assert client.post("/search", json={"query": "stone"}).json()["hits"][0]["id"] == "1"
        port = address.rpartition(":")[2]
        assert "Cannot listen" in cli("serve", "--index", index.path, "--port", port, status=1).stderr


def test_overload_is_refused_and_a_stop_drops_nothing(index):
    index.add(RECORDS)
    with served(index, "--write", "--max-pending", 2) as (address, process), ThreadPoolExecutor() as threads:

        def put(name):
            return httpx2.put(f"{address}/documents/{name}", json={"text": "horse"}, timeout=60)

        with writer_lock(index.path, 1):
            waiting = [threads.submit(put, name) for name in "ab"]
            wait_for(lambda: 'retr_pending_requests{kind="write"} 2' in httpx2.get(f"{address}/metrics").text)
            refused = put("c")
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert httpx2.post(f"{address}/search", json={"query": "stone"}).status_code == 200
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)
            assert process.poll() is None
        assert [each.result().status_code for each in waiting] == [200, 200]
        assert process.wait(30) == 0
    assert [name in index for name in "abc"] == [True, True, False]


def test_a_bad_start_is_refused(index):
    assert "RETR_API_KEY" in cli("serve", "--index", index.path, "--host", "0.0.0.0", status=2).stderr
    for name in ("serve", "mcp"):
        assert "no field `tema`" in cli(name, "--index", index.path, "--where", "tema = 1", status=1).stderr


def test_no_request_that_the_schema_suggests_breaks_the_server(new_index, calibrated, tmp_path):
    index = new_index(model=calibrated, reranker=RERANKER, enrich="pos")
    index.add(RECORDS)
    with served(index, "--write") as (address, _):
        tool = shutil.which("schemathesis", path=Path(sys.executable).parent)
        checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
        options = ["--checks", checks, "--seed", "1", "--max-examples", "15", "--phases", "fuzzing", "--no-color"]
        done = subprocess.run([tool, "run", f"{address}/openapi.json", *options], capture_output=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout.decode()


def test_the_mcp_tools_search_get_and_match(index):
    index.add([*RECORDS, {"id": "long", "text": "garden " * 3000, "team": "red"}])
    program, *arguments = command("mcp", "--index", index.path, "--where", "team = 'red'")

    async def converse():
        async with Client(StdioServerParameters(command=program, args=arguments, env=dict(os.environ))) as client:

            async def call(name, **given):
                result = await client.call_tool(name, given)
                return result.content[0].text if result.is_error else result.structured_content

            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {"search", "get", "match"}
            assert [hit["id"] for hit in (await call("search", query="river bread"))["hits"]] == ["1", "long"]
            assert "no field `tema`" in await call("search", query="river", filter={"tema": 1})
            assert (await call("get", id="1"))["metadata"] == {"id": "1", "team": "red"}
            assert "no document" in await call("get", id="2")
            first = await call("get", id="long")
            rest = await call("get", id="long", start=first["next_start"])
            assert (first["text"] + rest["text"], rest["next_start"]) == ("garden " * 3000, None)
            pairs = (await call("match", texts=["River stone", "river bread"]))["matches"]
            assert pairs[0]["match"]
            assert {pair["right_id"] for pair in pairs} <= {"1", None}

    asyncio.run(converse())
