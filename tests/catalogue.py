"""A generated product catalogue, in which every part number has look-alikes."""

KINDS = ["pump", "valve", "bearing", "gasket", "filter", "relay", "sensor", "bracket"]
MATERIALS = ["steel", "brass", "nylon", "ceramic", "rubber"]
PHRASINGS = ["{0}", "{0} {1}", "do you stock the {1} {0}?", "replacement for ({0}), please", '"{0}"']


def catalogue(size, rng):
    numbers = {}
    while len(numbers) < size:
        a, b = rng.choice(["AX", "AT", "XK", "IN", "QR"]), rng.randrange(100, 1000)
        c = rng.randrange(10, 100)
        family = [f"{a}-{b}", f"{a}-{b}-{c}", f"{a}-{c}-{b}", f"{a}{b}", f"{a}-{b}-A", f"{a}-{b}/{c}", f"{a}-{b}.{c}"]
        numbers |= dict.fromkeys(family, rng.choice(KINDS))
    return [
        {
            "id": f"p{n}",
            "title": f"{kind.title()} {number}",
            "text": f"A {rng.choice(MATERIALS)} {kind} rated for {rng.randrange(2, 40)} bar.",
            "number": number,
            "kind": kind,
        }
        for n, (number, kind) in enumerate(list(numbers.items())[:size])
    ]


def part_queries(products, count, rng):
    """Queries, each with the id of the one right product."""
    return {rng.choice(PHRASINGS).format(p["number"], p["kind"]): p["id"] for p in rng.sample(products, count)}
