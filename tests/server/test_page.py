import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import retr
from retr.tasks.search.data import read_judgments, read_queries
from serving import KEY, served
from support import EXAMPLES, RERANKER, cli

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '<img src=x onerror="document.title=1"><b>zebra</b>'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


class Pronouns:
    name, version = "dialogue", "1"

    @property
    def fields(self):
        return {"dialogue_turns": [{"turn": "integer", "state": {"hotel": {"area": "text"}}}]}

    def annotate(self, documents):
        for document in documents:
            spans = [retr.Span(2, 5, "Ada", 1), retr.Span(15, 18, "Ada", 1)] if document.id == "ada" else []
            turns = [{"turn": 1, "state": {"hotel": {"area": "north"}}}] if spans else []
            yield retr.Annotation({"dialogue_turns": turns}, spans)


@pytest.fixture(scope="module")
def index(tmp_path_factory, calibrated, model_cache):
    folder = tmp_path_factory.mktemp("page") / "index"
    index = retr.Index.create(folder, model=calibrated, reranker=RERANKER, language="en", enrich=["pos", Pronouns()])
    index.add(EXAMPLES / "corpus.jsonl")
    index.add([{"id": MARKUP, "title": MARKUP, "text": MARKUP, "tags": [MARKUP], "url": "javascript:1"}])
    index.add([{"id": "ada", "text": "🙂 Ada knocked. She opens doors."}])
    return index


@pytest.fixture(scope="module")
def address(index):
    with served(index) as (address, _):
        yield address


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, address):
    with browser.new_context(base_url=address) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert faults == []
    assert all(url.startswith("http://127.0.0.1:") for url in requests)


def titles(page):
    return page.locator("#hits h2")


def test_search_by_keyboard_alone(page, index):
    page.goto("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("sourdough loaf")
    expect(titles(page)).to_have_text([hit.title or hit.id for hit in index.search("sourdough loaf")])
    expect(page.locator("#hits h2 mark")).to_contain_text(["sourdough", "loaf"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("the gluten weakens")
    page.keyboard.press("Escape")
    expect(titles(page).first.get_by_role("link")).to_be_focused()
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_facets_narrow_and_the_url_keeps_the_state(page, index):
    page.goto("/?q=water")
    page.get_by_role("group", name="topic").get_by_role("button", name="garden").click()
    expected = [hit.title for hit in index.search("water", where={"topic": "garden"})]
    expect(titles(page)).to_have_text(expected)
    page.reload()
    expect(titles(page)).to_have_text(expected)
    expect(page.get_by_role("group", name="key_phrases")).to_be_visible()
    page.go_back()
    expect(titles(page)).to_have_count(10)
    page.get_by_role("button", name="Show more").click()
    expect(titles(page)).to_have_count(20)


def test_a_hit_explains_itself_and_finds_its_like(page, index):
    page.goto("/?q=sourdough")
    page.get_by_role("button", name="Why here?").first.click()
    best = index.search("sourdough")[0]
    expect(page.locator(".why").first).to_contain_text(f"cosine {best.cosine:.3f}")
    page.get_by_role("button", name="More like this").first.click()
    expect(titles(page)).to_have_text([hit.title or hit.id for hit in index.similar(best.id)])


def test_a_document_shows_clusters_tags_and_state(page):
    page.goto("/?doc=ada")
    expect(page.locator(".text .cluster")).to_have_text(["Ada", "She"])
    expect(page.get_by_role("dialog")).to_contain_text("hotel.area: north")
    page.get_by_role("button", name="Parts of speech").click()
    expect(page.locator("ruby", has_text="opens").locator("rt")).to_have_text("VERB")


def test_text_stays_text(page):
    page.goto("/?q=zebra")
    expect(titles(page).first).to_have_text(MARKUP)
    titles(page).first.get_by_role("link").click()
    expect(page.locator(".text")).to_have_text(MARKUP)
    assert page.locator("img, b, a[href^=javascript]").count() == 0


def test_two_texts_are_compared(page, calibrated):
    page.goto("/")
    page.get_by_role("button", name="Compare").click()
    page.get_by_label("One text").fill("river stone")
    page.get_by_label("Another").fill("river bread")
    expected = retr.similarity("river stone", "river bread", model=calibrated)
    expect(page.locator("#verdict")).to_contain_text(f"Probability {expected.probability:.2f}")


def test_judgments_export_as_retr_reads_them(page, index, tmp_path):
    page.goto("/?q=sourdough")
    page.get_by_role("button", name="Relevant", exact=True).first.click()
    page.get_by_role("button", name="Not relevant").nth(1).click()
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export 2 judgments").click()
    download.value.save_as(file := tmp_path / "judgments.jsonl")
    first, second = index.search("sourdough", 2)
    assert read_judgments(file) == {"sourdough": {first.id: 1, second.id: 0}}
    assert read_queries(file) == {"sourdough": "sourdough"}
    assert (
        '"mrr@10": 1.0'
        in cli("eval", "search", "--queries", file, "--qrels", file, "--index", index.path, "--json").stdout
    )


def test_a_phone_in_dark_mode(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto("/?q=zebra")
    expect(titles(page)).to_have_count(10)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 29)")


def test_errors_show_and_a_key_is_asked_for(page, index):
    page.goto('/?filter={"nothing":1}')
    expect(page.get_by_role("alert")).to_contain_text("no field `nothing`")
    with served(index, RETR_API_KEY=KEY) as (address, _):
        page.goto(address)
        page.get_by_label("needs its API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(titles(page)).to_have_count(10)
        assert KEY not in page.url
