"""A domain that no shipped model knows."""

from random import Random

PORTS = ["oban", "mull", "skye"]
VESSELS = [
    "heron",
    "gannet",
    "puffin",
    "petrel",
    "fulmar",
    "curlew",
    "plover",
    "dunlin",
    "osprey",
    "tern",
    "skua",
    "shag",
]
FERRIES = [
    {"vessel": name.title(), "port": PORTS[n % 3].title(), "leaves": f"{10 + 3 * (n // 3)}:15"}
    for n, name in enumerate(VESSELS)
]


def ferry_talks(count, seed=0):
    random, talks = Random(seed), []
    for number in range(count):
        ferry, seats, code = random.choice(FERRIES), random.choice("245"), f"zx{random.randrange(10**5, 10**6)}"
        port, after = ferry["port"].lower(), ferry["leaves"].replace(":15", ":00")
        wanted = {"port": port, "leaves": after}
        turns = [
            {"speaker": "user", "text": f"A ferry to {port}.", "state": {"ferry": {"port": port}}},
            {"speaker": "system", "text": f"There are 4 ferries to {port}. When?"},
            {"speaker": "user", "text": f"After {after}.", "state": {"ferry": wanted}},
            {"speaker": "system", "text": f"{ferry['vessel']} leaves at {ferry['leaves']}."},
            {"speaker": "user", "text": f"Book {seats} seats.", "state": {"ferry": wanted | {"seats": seats}}},
            {"speaker": "system", "text": f"{seats} seats are booked under {code}."},
        ]
        turns[-1]["booking"] = {"ferry": {"reference": code}}
        goal = {"ferry": {"constraints": wanted, "requests": ["reference"]}}
        talks.append({"id": number, "turns": turns, "goal": goal})
    return talks
