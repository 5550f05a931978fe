"""Makes four BEIR collections outside biomedicine, for choosing a recipe without touching a test split.

    python scripts/dev_collections.py SOURCES OUT

SOURCES holds these Debian 12 packages, unpacked with `dpkg-deb -x`: debtags, dict-foldoc, perl-doc, python3.11-doc,
and from non-free doc-rfc-std, -std-proposed, -informational, -experimental and -misc. It also holds the archive's
Packages.xz (main, amd64) and Translation-en.xz. Nobody judged these queries: relevance is read from the sources' own
links, tags and headings.
"""

import gzip
import json
import lzma
import random
import re
import sys
from collections import Counter, defaultdict
from email import message_from_string
from itertools import combinations
from pathlib import Path

QUERIES = 600
TOPICS = ("field", "game", "hardware", "mail", "network", "protocol", "security", "sound", "use", "works-with")
PLACEHOLDER = "Need an extra tag"  # how Debian describes a tag that names no topic


def flat(text):
    return " ".join(text.split())


def held_out(documents, answers):
    """Some documents become queries, and leave the corpus."""
    ids = random.Random(0).sample(sorted(id for id in answers if len(answers[id]) >= 3), QUERIES)
    corpus = {id: document for id, document in documents.items() if id not in ids}
    return corpus, {id: answers[id] & corpus.keys() for id in ids}


def rfcs(sources):
    """An RFC's title asks for the abstracts of those that it cites, bar the few that everyone cites."""
    documents, cited = {}, {}
    for path in sorted(sources.rglob("rfc[0-9]*.txt.gz")):
        text = "" if path.is_symlink() else gzip.decompress(path.read_bytes()).decode(errors="replace")
        head = re.split(r"\n(?:Abstract|Status of)", text, maxsplit=1)[0].strip().rsplit("\n\n", 1)
        abstract = re.search(r"^Abstract\s*\n((?: .*\n|\n)+)", text, re.M)
        if abstract and len(head) == 2 and 10 < len(title := flat(head[1])) < 200:
            documents[id := path.name.split(".")[0]] = (title, flat(abstract[1]))
            mentions = Counter(f"rfc{number}" for number in re.findall(r"RFC ?0*(\d+)", text))
            cited[id] = {other for other, count in mentions.items() if count >= 4 and other != id}
    fame = Counter(other for others in cited.values() for other in others)
    answers = {id: {other for other in cited[id] if other in documents and fame[other] <= 30} for id in cited}
    corpus, judged = held_out(documents, answers)
    return corpus, [(documents[id][0], found) for id, found in judged.items()]


def foldoc(sources):
    """An entry's first sentence asks for the entries that link to it."""
    text = gzip.decompress((sources / "usr/share/dictd/foldoc.dict.dz").read_bytes()).decode()
    documents, names, links = {}, {}, {}
    for number, (heads, body) in enumerate(re.findall(r"^((?:\S.*\n)+)\n((?: .*\n|\n)+)", text, re.M)):
        plain = flat(re.sub(r"<[^>]*>|\([^()]*://[^()]*\)|\(\d{4}-\d\d-\d\d\)|[{}]", "", body))
        if 15 <= len(plain.split()) <= 250:
            documents[id := str(number)] = (heads.splitlines()[0], plain)
            names |= dict.fromkeys(heads.lower().splitlines(), id)
            links[id] = [flat(link).lower() for link in re.findall(r"\{([^}]*)\}", body)]
    answers = defaultdict(set)
    for id, targets in links.items():
        for target in filter(names.__contains__, targets):
            answers[names[target]].add(id)
    corpus, judged = held_out(documents, {id: found for id, found in answers.items() if len(found) <= 30})
    return corpus, [(re.split(r"(?<=[a-z)]{2})\. ", documents[id][1])[0], found) for id, found in judged.items()]


def stanzas(text):
    return map(message_from_string, text.strip().split("\n\n"))


def packages(sources):
    """One or two of Debian's tags, spelled out, ask for the programs that carry them."""
    listing, descriptions = (
        stanzas(lzma.decompress((sources / name).read_bytes()).decode())
        for name in ("Packages.xz", "Translation-en.xz")
    )
    described = {entry["Package"]: entry["Description-en"] for entry in descriptions}
    vocabulary = stanzas((sources / "usr/share/debtags/vocabulary").read_text())
    spelled = {tag["Tag"]: tag["Description"].split("\n")[0] for tag in vocabulary if tag["Tag"]}
    spelled = {tag: text for tag, text in spelled.items() if text != PLACEHOLDER}
    corpus, answers, seen = {}, defaultdict(set), set()
    for entry in listing:
        name, tags = entry["Package"], re.findall(r"[^,\s]+", entry["Tag"] or "")
        topics = sorted(tag for tag in tags if tag in spelled and tag.startswith(TOPICS))
        source = (entry["Source"] or name).split()[0]
        if topics and "role::program" in tags and source not in seen and name in described:
            seen.add(source)
            title, _, text = described[name].partition("\n")
            corpus[name] = (title, flat(text.replace("\n .\n", "\n")))
            for asked in [*combinations(topics, 1), *combinations(topics, 2)]:
                answers[asked].add(name)
    chosen = random.Random(0).sample(sorted(asked for asked in answers if len(answers[asked]) >= 8), QUERIES)
    return corpus, [(", ".join(map(spelled.get, asked)), answers[asked]) for asked in chosen]


def faqs(sources):
    """A question in Perl's or Python's FAQ asks for its answer, among the sections of both manuals."""
    headings = {"*.pod": r"^=head\d +((?:.+\n)+)", "*.rst.txt": r"^(\S.*)\n[-=^~]{4,}\n"}
    corpus, queries = {}, []
    for pattern, heading in headings.items():
        for path in sorted(sources.rglob(pattern)):
            if re.search("delta|whatsnew|perltoc", str(path.relative_to(sources))):
                continue
            parts = re.split(heading, re.sub(r"\bX<[^>]*>", "", path.read_text(errors="replace")), flags=re.M)
            for title, body in zip(map(flat, parts[1::2]), parts[2::2], strict=True):
                if len(words := re.sub(r"\b[A-Z]<+|:[\w:]+:(?=`)|[`>]", "", body).split()) >= 15:
                    corpus[id := str(len(corpus))] = ("", " ".join(words[:150]))
                    if "faq" in str(path.relative_to(sources)) and title.endswith("?"):
                        queries.append((re.sub(r"\b[A-Z]<|[`>]", "", title), {id}))
    return corpus, queries


def write(folder, corpus, queries):
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    rows = {
        "corpus": ({"_id": id, "title": title, "text": text} for id, (title, text) in corpus.items()),
        "queries": ({"_id": str(number), "text": text} for number, (text, _) in enumerate(queries)),
    }
    for name, some in rows.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in some))
    judged = (f"{number}\t{id}\t1\n" for number, (_, found) in enumerate(queries) for id in sorted(found))
    (folder / "qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(judged))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for make in (rfcs, foldoc, packages, faqs):
        write(Path(sys.argv[2], make.__name__), *make(Path(sys.argv[1])))
