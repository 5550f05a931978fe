"""The textbook experiment: does fusing BM25 with SPLADE do as well as either alone?

    python examples/textbook.py SPLADE_MODEL [--url URL] [--report textbook.html]

Each of the 40 documents mixes a primary and a secondary of ten topics. A query is about one topic: a document is
graded 2 if that is its primary topic, 1 if it is its secondary, and otherwise 0. The texts were written by a language
model, and the topics are model-labelled.

The five checks test the wiring, and are no evidence that fusion helps. They are made on queries that list a topic's
own words, which were written to suit both legs. Short phrases are scored too: there BM25 is far the weaker leg, and
equal-weight RRF may trail SPLADE.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import uuid
from pathlib import Path

from hybrid_es import RRF, HybridError, HybridIndex, Weighted
from hybrid_es.evaluation import Collection, Evaluation, evaluate

MEASURE = "nDCG-exp@10"
CORPUS = [json.loads(line) for line in Path(__file__).with_name("textbook_corpus.jsonl").read_text().splitlines()]
TEST = {
    "planets stars telescope orbit galaxies Sun sky": "astronomy",
    "recipe cook bake oven soup sauce pasta rice": "cooking",
    "doctor patient disease treatment diagnose symptoms": "medicine",
    "investors shares bonds markets prices money bank": "finance",
    "songs melody chords orchestra piano album concert": "music",
    "athletes team match race tournament players runners": "sport",
    "garden plants seed soil compost flowers prune": "gardening",
    "software algorithm data computer program network": "computing",
    "ancient empire kings medieval war century dynasty": "history",
    "carbon emissions greenhouse global warming climate": "climate",
    "hospital infection surgery drugs cancer pain": "medicine",
    "bank loan interest rates savings income": "finance",
}
PHRASES = {
    "observing planets and stars with a telescope": "astronomy",
    "easy recipes to cook for dinner": "cooking",
    "how doctors diagnose and treat disease": "medicine",
    "investing money in shares and bonds": "finance",
    "playing an instrument and writing songs": "music",
    "how athletes train for a race or a match": "sport",
    "growing plants and flowers from seed": "gardening",
    "software, algorithms and data": "computing",
    "ancient empires and their wars": "history",
    "carbon emissions and global warming": "climate",
    "recovering from illness or injury": "medicine",
    "what does a bank charge for a loan": "finance",
}
DEV = {
    "solar system moons comets satellites astronomers": "astronomy",
    "kitchen dish dinner meals fry roast bread": "cooking",
    "hospital surgery drug vaccine pain physician": "medicine",
    "profit stock funds inflation payment mortgage": "finance",
    "musicians band violin symphony rhythm harmony": "music",
    "football marathon tennis championship coach medal": "sport",
    "shrubs weeds roses trees seedlings grow": "gardening",
    "database code server processor internet laptop": "computing",
    "Roman emperors pharaohs castles revolution": "history",
    "methane temperatures glaciers droughts atmosphere": "climate",
}


def graded(topics: dict[str, str], name: str) -> Collection:
    queries = {f"{name}-{number}": text for number, text in enumerate(topics, 1)}
    judgments = {
        id: {d["id"]: 2 if d["primary"] == topics[text] else int(d["secondary"] == topics[text]) for d in CORPUS}
        for id, text in queries.items()
    }
    return Collection(queries, judgments, name=name)


def experiment(index: HybridIndex) -> Evaluation:
    """The weight is chosen on the dev queries, and only then scored on the test queries."""
    index.add(CORPUS)
    curve = evaluate(index, graded(DEV, "dev"), measures=[MEASURE]).curves.weights["sparse"]
    weight = max(curve, key=curve.get)
    systems = {f"rrf-{k}": {"fusion": RRF(k)} for k in (10, 60, 100)}
    systems[f"sparse-weight-{weight:g}"] = {"fusion": Weighted({"bm25": 1 - weight, "sparse": weight})}
    return evaluate(index, graded(TEST, "test"), systems=systems, measures=[MEASURE])


def checks(result: Evaluation) -> dict[str, bool]:
    bm25, splade, hybrid = (result.means[system][MEASURE] for system in ("bm25", "sparse", "hybrid"))
    return {
        "BM25 is above 0.40": bm25 > 0.40,
        "SPLADE is above 0.40": splade > 0.40,
        "the hybrid is no more than 0.02 below the better leg": hybrid >= max(bm25, splade) - 0.02,
        "the hybrid is at least the mean of the legs": hybrid >= (bm25 + splade) / 2,
        "no BM25 ranking is empty": all(result.runs["bm25"].values()),
    }


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a SPLADE model's name or folder")
    parser.add_argument("--url", help="a server; without one, the index is embedded")
    parser.add_argument("--report", default="textbook.html", help="where to write the plots")
    given, name = parser.parse_args(arguments), f"textbook-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        index = HybridIndex.create(name, given.url, folder, text_fields=["text"], dense=None, sparse=given.model)
        try:
            result = experiment(index)
            phrases = evaluate(index, graded(PHRASES, "phrases"), measures=[MEASURE])
        finally:
            index.close()
            HybridIndex.drop(name, given.url, folder)
    result.write_report(given.report)
    print(result, end="\n\n")
    for claim, holds in checks(result).items():
        print("pass" if holds else "FAIL", claim)
    short = ", ".join(f"{system} {means[MEASURE]:.4f}" for system, means in phrases.means.items())
    print(f"\nOn short phrases, which are not checked: {short}.")
    print(f"The plots are in {given.report}.")
    return 0 if all(checks(result).values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except HybridError as error:
        sys.exit(f"Error: {error}")
