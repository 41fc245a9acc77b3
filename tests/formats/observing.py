"""What can be seen of a stored index, and of the model folders inside it."""

import json

import retr
from retr.tasks import dialogue, pos

QUERIES = ["river stone", "ada saw bread", "ferry to mull", "花园", "PS-LX350H"]


def models_of(folder):
    settings = json.loads((folder / "retr-manifest.json").read_text())["settings"]
    refs = {stage["name"]: stage["model"] for stage in settings["stages"]}
    refs |= {"encoder": settings["encoder"]["model"], "reranker": settings["reranker"]}
    return {name: folder / "retr-models" / ref["revision"] for name, ref in refs.items()}


def observe(folder):
    """Plain values: those that must stay the same, and numbers that may differ by rounding."""
    index, models = retr.Index.open(folder), models_of(folder)
    found = [index.search(query, 3, mode=mode) for query in QUERIES for mode in ("hybrid", "keyword")]
    found.append(index.search("ferry", 1, speaker="user", where={"shop.city": "Köln"}))
    hits, info = [hit for each in found for hit in each], vars(index.info())
    [tagged] = pos.Tagger.load(models["pos"]).tag([["the", "river", "stoned"]])
    chat = dialogue.Chat([folder.parent / "ferry.jsonl"], model=models["dialogue"])
    exact = {
        "records": list(index.export()),
        "annotations": [each.annotations for each in index.documents()],
        "rows": index.sql("SELECT id, year, price, day::TEXT AS day, tags, shop, verbs FROM documents ORDER BY id"),
        "info": {name: info[name] for name in ("documents", "passages", "fields", "sources", "stages", "tuning")},
        "hits": [[hit.id, hit.text, hit.start, hit.metadata] for hit in hits],
        "tags": [*tagged.upos, *pos.Tagger.load(folder.parent / "bilstm").tag([["the", "river"]])[0].upos],
        "spans": retr.annotate("ada met bo. she saw bread.", f"coref={models['coref']}", language="en").to_dict(),
        "domains": list(chat.say("A ferry to mull.").state),
    }
    near = [hit.score for hit in hits] + [pair.probability for pair in index.match(["river stone bread"], k=2)]
    near += [retr.similarity("river", "stone", model=models[kind]).probability for kind in ("encoder", "reranker")]
    return json.loads(json.dumps({"exact": exact, "near": near}))
