"""Each stated limit of the library, in a process whose memory and processor time are capped.

The service's and the readers' limits are tried beside their own tests.
"""

from tests.support import run_python

SCRIPT = """
    import resource, sys
    from hybrid_es import HybridError, HybridIndex

    index = HybridIndex.create("limits", data_dir=sys.argv[1])
    index.add({"id": n, "text": f"heron {n}", "n": n} for n in range(200))
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    def nest(depth, wrap, value):
        for _ in range(depth):
            value = wrap(value)
        return value

    def must(filter):
        return {"bool": {"must": filter}}

    # Each has a size far above real use that must work, and one past its limit.
    for call, large, too_large in [
        (lambda n: index.add([{"id": "d", "text": "heron wades " * (n // 12)}]), 200_000, 200_000_000),
        (lambda n: index.add([{"id": "d", "text": "t", "data": "x" * n}]), 19_000_000, 21_000_000),
        (lambda n: index.add([{"id": "d", "text": "t", "v": nest(n, lambda v: {"a": v}, 1)}]), 18, 100_000),
        (lambda n: index.add([{"id": "x" * n, "text": "t"}]), 512, 513),
        (lambda n: index.search(" ".join(f"w{i}" for i in range(n // 7)), fusion="best"), 99_000, 10**6),
        (lambda n: index.search("a-" * (n // 2) + "1", highlight=True), 99_000, 10**6),
        (lambda n: index.search("a" * n), 100_000, 100_001),
        (lambda n: index.search("heron", size=n), 10_000, 10**9),
        (lambda n: index.search("heron", passages=n), 1000, 1001),
        (lambda n: index.search("heron", filter={"terms": {"n": list(range(n))}}), 100_000, 1_000_000),
        (lambda n: index.search("heron", filter=nest(n, must, {"term": {"n": 1}})), 25, 100_000),
    ]:
        call(large)
        try:
            call(too_large)
        except HybridError as error:
            print(len(str(error)) < 300)
"""


def test_large_input_works_and_outsized_input_is_refused_briefly(tmp_path, dense_model):
    assert run_python(SCRIPT, tmp_path).split() == ["True"] * 11
