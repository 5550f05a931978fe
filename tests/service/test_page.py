"""The search page, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from hybrid_es import RRF, Recipe, Weighted
from tests.service.support import READ
from tests.support import PETS, ids

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(chromium, serve):
    """Opens the page. A script error, a breach of its policy or a request to another site fails the test."""
    page, faults = chromium.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda message: re.search("status of 40[01]", message.text) or faults.append(message.text))

    def visit(*indexes, keys=None):
        address = str(serve(*indexes, keys=keys).base_url)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        return page

    yield visit
    page.close()
    assert faults == []


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def expect_hits(page, expected):
    expect(page.locator(".hit .id")).to_have_text(expected)


def test_hits_show_their_highlights_and_their_rank_in_each_leg(visit, pets):
    page, result = visit(pets), pets.search("barking dogs")
    enter(page, "Query", "barking dogs")
    expect_hits(page, ids(result))
    expect(page.locator(".hit").first.locator("mark")).to_have_text(["Dogs", "dog", "barks"])
    ranks = [
        f"{leg} #{hit.legs[leg].rank}" if leg in hit.legs else f"{leg} –"
        for hit in result
        for leg in pets.settings.legs
    ]
    expect(page.locator(".hit .badge")).to_have_text(ranks)


def test_facets_and_typed_filters_narrow_and_can_be_undone(visit, pets):
    page = visit(pets)
    enter(page, "Query", "barking dogs")
    kinds = page.get_by_role("region", name="kind").get_by_role("button")
    expect(kinds).to_have_text(["pet2", "money1", "tree1"])
    kinds.first.click()
    expect_hits(page, ["dog", "cat"])
    enter(page, "Add a filter", "year<2021")
    expect_hits(page, ["cat"])
    page.reload()
    expect_hits(page, ["cat"])
    page.go_back()
    expect_hits(page, ["dog", "cat"])
    enter(page, "Add a filter", "colour=red")
    expect(page.get_by_role("alert")).to_contain_text("'colour'")
    page.get_by_label("Remove colour=red").click()
    page.get_by_label("Remove kind=pet").click()
    expect_hits(page, ids(pets.search("barking dogs")))
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_legs_stand_side_by_side(visit, pets):
    page = visit(pets)
    enter(page, "Query", "bark")
    page.get_by_label("Legs side by side").check()
    for column, legs in {"bm25": ["bm25"], "dense": ["dense"], "fused": None}.items():
        expect(page.get_by_role("region", name=column).locator(".id")).to_have_text(ids(pets.search("bark", legs=legs)))
    page.locator(".columns li", has_text="Oaks").first.focus()
    expect(page.locator(".same .id")).to_have_text(["oak"] * 3)


def test_the_controls_change_the_fusion(visit, pets):
    page = visit(pets)
    enter(page, "Query", "bark")

    def expect_scores(**options):
        scores = [f"score {hit.score:#.3g}" for hit in pets.search("bark", **options)]
        expect(page.locator(".hit .facts > span:not(.badge)")).to_have_text(scores)

    page.get_by_label("Fusion").select_option("rrf")
    page.locator("[name=k]").fill("5")
    expect_scores(fusion=RRF(5))
    page.get_by_label("Fusion").select_option("weighted")
    page.locator("[name=dense-weight]").fill("0.3")
    page.get_by_label("Normalisation").select_option("distribution")
    expect_scores(fusion=Weighted({"bm25": 1, "dense": 0.3}, norm="distribution"))
    page.get_by_label("Fusion").select_option("best")
    expect_scores(fusion="best")
    page.get_by_label("Fusion").select_option("saved")
    page.get_by_role("checkbox", name="dense").uncheck()
    expect_scores(legs=["bm25"])
    page.get_by_label("Rerank the top 20").check()
    expect(page.locator(".hit .badge", has_text="rerank")).to_have_count(2)


def test_pages_turn_up_to_the_depth_and_another_index_can_be_chosen(visit, pets, create):
    many = create(None, [{"id": f"n{number}", "text": f"Note {number}."} for number in range(30)], name="notes")
    many.save_recipe(Recipe(depth=20))
    page = visit(many, pets)
    enter(page, "Query", "note")
    page.get_by_role("button", name="Next").click()
    expect_hits(page, ids(many.search("note", offset=10)))
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    page.get_by_label("Index", exact=True).select_option("pets")
    expect_hits(page, ids(pets.search("note")))


def test_markup_stays_text(visit, create):
    markup = '<img src=x onerror="alert(1)"></mark>&amp;'
    text = f"<script>alert(2)</script> it's a cat <mark>{markup}"
    documents = [{"id": markup + end, "title": markup, "text": text, "<b": markup, "tag": markup} for end in "12"]
    page = visit(create(None, documents))
    enter(page, "Query", f"cat {markup}")
    expect_hits(page, [markup + "1", markup + "2"])
    expect(page.locator(".hit h3")).to_have_text([markup] * 2)
    expect(page.locator(".snippet")).to_have_text([text] * 2)
    page.get_by_role("region", name="tag").get_by_role("button").click()
    expect(page.locator("#conditions")).to_have_text(f"tag={markup}")
    page.get_by_label("Legs side by side").check()
    expect(page.locator(".brief")).to_have_text([markup] * 6)
    expect(page.locator("#work :is(img, script, b)")).to_have_count(0)
    enter(page, "Add a filter", markup)
    expect(page.get_by_role("alert")).to_contain_text(markup)


def test_the_policy_stops_markup_even_from_the_pages_own_script(chromium, serve, pets):
    with chromium.new_page() as page:
        page.goto(str(serve(pets).base_url))
        attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
        assert "TrustedHTML" in page.evaluate(attempt)


def test_it_asks_for_a_key_and_works_from_the_keyboard(visit, create):
    page = visit(create(None, PETS), keys=[{"key": READ, "filter": {"term": {"kind": "pet"}}}])

    def type_in(selector, text):
        expect(page.locator(selector)).to_be_focused()
        page.keyboard.type(text + "\n")

    type_in("#key", "wrong")
    expect(page.get_by_role("alert")).to_have_text("The service refused that key.")
    type_in("#key", READ)
    type_in("#query", "bark")
    expect_hits(page, ["dog", "cat"])
    page.keyboard.press("Tab")
    page.keyboard.press("/")
    type_in("#query", "purr")
    page.reload()
    expect_hits(page, ["cat", "dog"])
    assert READ not in page.url + str(page.context.storage_state())
    page.get_by_role("button", name="Forget key").click()
    expect(page.locator("#key")).to_be_focused()
    expect_hits(page, [])


def test_the_reference_lists_every_route(visit, pets):
    page = visit(pets)
    page.get_by_role("link", name="API").click()
    paths = page.request.get(page.url.replace("docs", "openapi.json")).json()["paths"]
    expect(page.locator("h3")).to_have_text([f"{method.upper()} {path}" for path in paths for method in paths[path]])
