import os
import sys

import docx
import pytest

import retr
from support import ids

MARKDOWN = """---
title: Care guide
tags: [bread, winter]
code: 007
year: 2024
id: own
---
# Guide
## Feeding
Give the river flour.

```
# not a heading
```
## Storing
Keep the dragon cold.
"""
HTML = """<html><head><title>Page &amp; title</title><style>p {color: red}</style>
<meta name="author" content="Docs team">
<body><nav><a>Menu</a></nav><h1>Top</h1><p>A <b>silver</b>
  mirror<br>again<h2><span>Deep</span></h2><ul><li>one<li>castle</ul><script>hidden()</script>"""


def pdf(pages):
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    for text in pages:
        stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
        resources = "/MediaBox [0 0 300 200] /Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(objects)} 0 R >>")
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n"


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def held(index):
    return sorted(record["id"] for record in index.export())


@pytest.fixture
def prose(index, tmp_path):
    files = {"a/guide.md": MARKDOWN, "page.html": HTML, "report.pdf": pdf(["An island", "", "A harbor"])}
    folder = lay_out(tmp_path / "docs", files | {"note.txt": "A pencil", "scan.pdf": pdf([""]), "logo.png": "x"})
    document = docx.Document()
    document.add_heading("Minutes", 1)
    document.add_paragraph("About a horse.")
    document.add_heading("Costs", 2)
    document.add_table(1, 1).cell(0, 0).text = "One saddle"
    document.save(folder / "minutes.docx")
    summary = index.add(folder)
    assert (summary.added, summary.without_text) == (6, 1)
    return index


@pytest.mark.parametrize(
    ("word", "path", "title", "place", "text"),
    [
        ("dragon", "a/guide.md", "Care guide", {"heading": "Storing"}, "## Storing\nKeep the dragon cold."),
        ("silver", "page.html", "Page & title", {"heading": "Top"}, "Top\n\nA silver mirror\nagain"),
        ("castle", "page.html", "Page & title", {"heading": "Deep", "author": "Docs team"}, "Deep\n\none\n\ncastle"),
        ("harbor", "report.pdf", "report", {"page": 3}, "A harbor"),
        ("saddle", "minutes.docx", "Minutes", {"heading": "Costs"}, "Costs\n\nOne saddle"),
        ("pencil", "note.txt", "note", {}, "A pencil"),
    ],
)
def test_a_hit_has_its_path_and_its_page_or_heading(prose, word, path, title, place, text):
    [hit] = prose.search(word, mode="keyword")
    assert (hit.id, hit.title, hit.text) == (path, title, text)
    assert (place | {"path": path}).items() <= hit.metadata.items()
    assert prose.get(path)["text"][hit.start : hit.end] == text


def test_front_matter_is_metadata_and_markup_is_not_text(prose):
    [hit] = prose.search("river", where="year = 2024 AND 'bread' IN tags AND code = '007'")
    assert (hit.metadata["heading"], hit.metadata["front_matter_id"]) == ("Feeding", "own")
    assert hit.text.startswith("# Guide\n## Feeding")
    assert prose.search("menu hidden color", mode="keyword") == []


@pytest.mark.parametrize("block", ["not: [valid", "just a line", "a: &a [x, x]\nb: [*a, *a]"])
def test_front_matter_that_is_not_a_plain_table_stays_text(index, tmp_path, block):
    index.add(lay_out(tmp_path / "docs", {"a.md": f"---\n{block}\n---\nriver"}))
    assert block in index.get("a.md")["text"]


def test_a_page_with_its_own_encoding_and_an_unclosed_menu(index, tmp_path):
    (tmp_path / "a.html").write_text("<meta charset='windows-1250'><nav>Menu<p>Zażółć gęślą", "cp1250")
    index.add(tmp_path / "a.html")
    assert index.get("a.html")["text"].endswith("Zażółć gęślą")


def test_hidden_ignored_and_linked_files_and_the_index_are_left_out(new_index, tmp_path):
    kept = ["a.md", "sub/keep.txt", "sub/x.md"]
    dropped = [".secret.md", ".cache/a.md", "build/a.md", "a.txt", "sub/b.txt", "private.md", "~$open.docx"]
    rules = {".gitignore": "build/\n*.txt\n", "sub/.gitignore": "!keep.txt\n"}
    lay_out(tmp_path, {".git/HEAD": "", ".gitignore": "/docs/private.md\n", "outside.md": "river"})
    folder = lay_out(tmp_path / "docs", dict.fromkeys(kept + dropped, "river") | rules)
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    (folder / "loop").symlink_to(folder)
    index = new_index("docs")
    index.add(folder)
    assert held(index) == kept
    assert new_index("asked for").add(folder / "build").added == 1


def test_sync_follows_edits_renames_and_deletions(index, tmp_path):
    folder = lay_out(tmp_path / "docs", {"a.md": "# A\nriver", "b.md": "# B\nstone", "c.md": "# C\nbread"})
    index.add(folder)
    (folder / "a.md").rename(folder / "z.md")
    (folder / "b.md").write_text("# B\nhorse")
    (folder / "c.md").unlink()
    summary = index.add(folder, sync=True)
    assert (summary.added, summary.updated, summary.removed, summary.encoded_passages) == (1, 1, 2, 1)
    assert held(index) == ["b.md", "z.md"]


def test_an_unreadable_file_stops_the_run_or_is_skipped_and_nothing_is_removed(index, tmp_path):
    folder = lay_out(tmp_path / "docs", {"a.md": "river", "b.pdf": pdf(["stone"])})
    index.add(folder)
    (folder / "b.pdf").write_text("half written")
    with pytest.raises(retr.InputError, match=r"^Cannot read .*b\.pdf as PDF"):
        index.add(folder, sync=True)
    assert index.add(folder, sync=True, skip_bad=True).skipped == 1
    assert held(index) == ["a.md", "b.pdf"]


def test_globs_and_single_files(new_index, tmp_path):
    files = {"a.md": "river", "b.txt": "stone", "sub/c.md": "bread", "sub/d.csv": "id,text\nd,horse"}
    folder = lay_out(tmp_path / "docs", files)
    for number, (pattern, expected) in enumerate(
        [("*.md", ["a.md"]), ("**/*.md", ["a.md", "sub/c.md"]), ("sub/*", ["c.md", "d"]), ("b.txt", ["docs/b.txt"])]
    ):
        index = new_index(f"index-{number}")
        index.add(folder / pattern)
        assert held(index) == expected
    with pytest.raises(retr.InputError, match="no file or folder that matches"):
        index.add(folder / "*.pdf")


@pytest.mark.skipif(sys.platform != "linux", reason="needs byte file names")
def test_a_file_name_that_is_not_unicode(index, tmp_path):
    index.add(lay_out(tmp_path / os.fsdecode(b"d\xe9"), {os.fsdecode(b"caf\xe9.txt"): "river"}))
    assert ids(index.search("river")) == ["caf?.txt"]


def notes(folder, count=60):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number}.md").write_text(f"# Note {number}\n\nriver {number}")


@pytest.mark.parametrize("syncs_at_once", [True, False])
def test_a_folder_that_has_moved_is_still_the_same_source(index, tmp_path, syncs_at_once):
    notes(tmp_path / "old")
    index.add(tmp_path / "old")
    new = (tmp_path / "old").rename(tmp_path / "new")
    (new / "1.md").write_text("stone")
    (new / "2.md").unlink()
    first = index.add(new, sync=syncs_at_once)
    assert (first.updated, first.unchanged, first.removed + first.no_longer_in_source) == (1, 58, 1)
    index.add(new, sync=True)
    assert index.info().sources == {str(new): 59}


def test_a_copy_of_a_folder_takes_nothing_away_from_it(index, tmp_path):
    notes(tmp_path / "old")
    notes(tmp_path / "copy", 50)
    index.add(tmp_path / "old")
    assert (index.add(tmp_path / "copy", sync=True).removed, len(index)) == (0, 60)


def test_renaming_a_subfolder_is_no_mass_deletion(index, tmp_path, caplog):
    notes(tmp_path / "kb" / "a")
    index.add(tmp_path / "kb")
    (tmp_path / "kb" / "a").rename(tmp_path / "kb" / "b")
    summary = index.add(tmp_path / "kb", sync=True)
    assert (summary.added, summary.removed, summary.encoded_passages) == (60, 60, 0)
    index.add(tmp_path / "kb" / "b", dry_run=True)
    assert "indexed twice" in caplog.text


def test_a_folder_of_documentation_gives_titles_headings_and_lines(index, tmp_path):
    files = {
        "README": "river",
        "README.Debian": "\n\nstone",
        "README.png": "bread\0",
        "faq.php": "bread",
        "a.md": "---\nyear: 1\n---\n# A *b* [![badge](x.svg)](y)\n\ngarden\n\n## `c` [d](e)\n\nwindow",
        "b.rst": ".. _top:\n\n=====\nTitle\n=====\n\nwinter\n\n-----\n\nmarket\n\n``Part``\n--------\nengine",
    }
    (folder := tmp_path / "docs").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    assert index.add(folder).added == 4
    hits = [index.search(word, 1, mode="keyword")[0] for word in ("stone", "garden", "window", "market", "engine")]
    assert [(hit.id, hit.title, hit.metadata.get("heading"), hit.metadata["line"]) for hit in hits] == [
        ("README.Debian", "README", None, 3),
        ("a.md", "A b", "A b", 4),
        ("a.md", "A b", "c d", 8),
        ("b.rst", "Title", "Title", 1),
        ("b.rst", "Title", "Part", 13),
    ]
    assert index.get("b.rst")["text"] == files["b.rst"]


def test_a_path_that_is_used_again_no_longer_belongs_to_the_folder_that_left_it(index, tmp_path):
    notes(inbox := tmp_path / "inbox")
    index.add(inbox)
    index.add(archive := inbox.rename(tmp_path / "archive"), sync=True)
    inbox.mkdir()
    (inbox / "other.md").write_text("stone")
    index.add(inbox)
    inbox.rename(tmp_path / "unmounted")
    assert (index.add(archive, sync=True).removed, len(index)) == (0, 61)


def test_a_named_file_with_the_name_of_a_note_is_read_by_its_contents(index, tmp_path):
    (tmp_path / "news").write_text('{"text": "river"}\n{"text": "stone"}')
    (tmp_path / "FAQ").write_text("question,answer\nriver,stone\nbread,garden")
    (tmp_path / "README").write_text("River, stone\nand bread, garden, window")
    assert [index.add(tmp_path / name).added for name in ("news", "FAQ", "README")] == [2, 2, 1]
