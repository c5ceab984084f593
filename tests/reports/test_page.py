import pytest
from playwright.sync_api import expect

from replaygate.replay.reports.folder import write_reports
from replaygate.schemas.scores import Score
from support.browser import chromium, opened
from support.reports import MARKUP, case_of, mixed_report, report_full_of, report_of, result_of, run_of

GREEN = """() => [...document.querySelectorAll("[data-status]")]
    .map((one) => [one.dataset.status, getComputedStyle(one)])
    .filter(([, style]) => style.getPropertyValue("--tone") === style.getPropertyValue("--good"))
    .map(([status]) => status)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, project):
    def show(report, fragment="", **options):
        write_reports(report, project)
        return opened(browser, project / "report.html", fragment, **options)

    return show


def test_the_worst_case_opens_with_its_divergence_and_all_that_was_recorded(show):
    with show(mixed_report()) as page:
        first = page.locator(".row.first")
        expect(first.locator("mark")).to_have_text(["5", "50"])
        expect(first).to_contain_text("2 retries")
        for text in ("120 → 7 tokens", "1.5 s", "doc-7 · 0.81", "policy: allow", "answered", "only the prompt changed"):
            expect(page.locator("#detail")).to_contain_text(text)
        expect(page.locator("#rubrics tbody .tone")).to_have_text(["block", "pass, advisory", *["not measured"] * 2])
        assert set(page.evaluate(GREEN)) == {"passed"}
        assert page.evaluate("[...document.querySelectorAll('body > :not(script)')].at(-1).id") == "receipt"


def test_filters_narrow_the_list(show):
    with show(mixed_report()) as page:
        cases = page.get_by_role("listbox").get_by_role("option")
        for act, count in [
            (lambda: page.get_by_role("button", name="3 failed", exact=True).click(), 3),
            (lambda: page.get_by_role("button", name="refund has another amount").click(), 2),
            (lambda: page.get_by_role("button", name="Hide what the baseline").click(), 8),
            (lambda: page.get_by_role("button", name="lookup").click(), 1),
            (lambda: page.locator(".tiles button").first.click(), 8),
            (lambda: page.select_option("#rubric", "effects"), 2),
            (lambda: page.fill("#search", "PROVIDER down"), 1),
            (lambda: page.fill("#search", "nothing like it"), 0),
        ]:
            act()
            expect(cases).to_have_count(count)
            page.keyboard.press("Escape")
            expect(cases).to_have_count(9)


def test_it_works_by_keyboard_and_a_case_has_a_link(show):
    with show(mixed_report(), "#case=flaky") as page:
        title = page.locator("#detail h3")
        expect(title).to_have_text("flaky")
        expect(page.locator("#detail [aria-pressed]")).to_have_text(["trial 2 failed", "trial 1 passed"])
        page.get_by_role("button", name="trial 1 passed").press("Enter")
        expect(page.locator(".row.first")).to_have_count(0)
        for keys, shown in [("j", "errored"), ("k", "flaky"), ("/ s k i p Enter", "skipped"), ("Escape End", "passed")]:
            for key in keys.split():
                page.keyboard.press(key)
            expect(title).to_have_text(shown)
        assert page.url.endswith("#case=passed")


def test_text_stays_text(show):
    with show(report_full_of(MARKUP)) as page:
        for _ in range(2):
            expect(page.locator("#detail")).to_contain_text("<img src=x onerror=alert(1)>")
            page.keyboard.press("j")
        expect(page.locator("h1")).to_contain_text("</script><script>alert(1)</script>")
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)
        assert "\u202e" not in page.locator("body").inner_text()


def test_long_numbers_are_not_rounded(show):
    case = case_of("one", run_of(("pay", {"to": 2**63 + 1})))
    result = result_of(case, Score("effects", "failed"), runs=[run_of(("pay", {"to": 2**63 + 2}))])
    with show(report_of([case], [result])) as page:
        expect(page.locator(".row.first mark")).to_have_text([str(2**63 + 1), str(2**63 + 2)])


def test_dark_and_narrow_with_nothing_measured(show):
    narrow = {"width": 390, "height": 800}
    with show(report_of([case_of("one")], [], "inconclusive"), color_scheme="dark", viewport=narrow) as page:
        expect(page.locator("#detail")).to_contain_text("Not replayed")
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 22)")
        assert page.evaluate(GREEN) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= narrow["width"]
