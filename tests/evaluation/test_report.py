"""The HTML report, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from hybrid_es.evaluation import Collection, Query, evaluate

MARKUP = "</title></svg><img src=x onerror=alert(1)>"


@pytest.mark.browser
def test_the_report_draws_everything_by_itself_and_markup_stays_text(create, tmp_path):
    index = create(None, [{"id": MARKUP, "text": f"{MARKUP} A cat purrs."}, {"id": "tax", "text": "Tax is due."}])
    queries = {MARKUP: Query("feline <b>happiness</b>", segment=MARKUP), "tax": Query("tax")}
    collection = Collection(queries, {MARKUP: {MARKUP: 1}, "tax": {"tax": 1}}, name=MARKUP)
    result = evaluate(index, collection, runs={MARKUP: {MARKUP: {"tax": 1.0}}})
    index.close()
    result.write_report(tmp_path / "report.html")

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        assert page.locator("img, script, link").count() == 0

        bars = [bar.bounding_box()["width"] for bar in page.locator("svg").first.locator("rect").all()]
        assert [width / max(bars) for width in bars] == pytest.approx([0.5, 1, 1, 0], abs=0.01)
        assert page.get_by_role("img", name="of RRF").locator("circle").count() == len(result.curves.k)
        assert page.get_by_role("img", name="min-max").locator("circle").count() == 11
        assert page.get_by_role("img", name="hybrid wins 1, loses 0 and ties 1").locator(".win").count() == 1

        win = page.locator("details").first
        assert win.locator("summary").inner_text() == f"+1.000feline <b>happiness</b> {MARKUP}"
        assert win.locator("h4").all_inner_texts() == ["hybrid: 1.000", "bm25: 0.000"]
        assert f"{MARKUP} A cat purrs." in win.locator(".relevant").inner_text()
        left, right = (side.bounding_box() for side in win.locator(".pair > div").all())
        assert left["y"] == right["y"]
    assert "<img" not in result._repr_html_()
