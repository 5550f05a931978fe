"""Whole programs: the textbook experiment, the commands on a plain install, and the table of relevance."""

import runpy
from pathlib import Path

from click.testing import CliRunner

from tests.support import DENSE, run_python

ROOT = Path(__file__).parents[2]


def test_the_textbook_experiment(url, sparse_model, tmp_path, capsys):
    textbook = runpy.run_path(ROOT / "examples" / "textbook.py")
    corpus = textbook["CORPUS"]
    assert (len(corpus), len({document["primary"] for document in corpus}), len(textbook["TEST"])) == (40, 10, 12)
    assert not textbook["TEST"].keys() & textbook["DEV"].keys()
    status = textbook["main"](
        [sparse_model, "--report", str(tmp_path / "plots.html"), *(["--url", url] if url else [])]
    )
    printed = capsys.readouterr().out
    assert (status, printed.count("\npass ")) == (0, 5), printed
    assert all(system in (tmp_path / "plots.html").read_text() for system in ("rrf-10", "rrf-100", "sparse-weight-"))


def test_the_commands_need_no_extra(shop, shop_folder, beir, tmp_path):
    script = """
        import sys
        class Absent:
            def find_spec(self, name, *rest):
                if name in ("pandas", "ir_datasets", "ranx", "matplotlib", "pyarrow"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent())
        from hybrid_es.cli import main
        folder, data, report, model = sys.argv[1:]
        for command, *more in [["evaluate", "--report", report], ["tune"], ["compare", "--dense", model]]:
            main([command, "shop", folder, "--data-dir", data, *more], standalone_mode=False)
    """
    printed = run_python(script, beir(), shop_folder, tmp_path / "report.html", DENSE)
    assert printed.count("Queries scored: 4.") == 3
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_the_relevance_table_builds_an_index_once(beir, result, tmp_path, dense_model):
    main, arguments = runpy.run_path(ROOT / "scripts" / "relevance.py")["main"], [str(beir().parent)]
    first, again = (CliRunner().invoke(main, [*arguments, "--data-dir", str(tmp_path / "data")]) for _ in range(2))
    figures = " | ".join(f"{means['nDCG@10']:.3f}" for means in result.means.values())
    assert first.stdout.splitlines()[2] == f"| beir | 8 | 4 | {figures} |"
    assert again.stdout == first.stdout
