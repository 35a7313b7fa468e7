"""report.html in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import bovw, picture, rows, write_images

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")


@pytest.fixture
def show():
    problems = []
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=BROWSER, args=arguments).new_page(
            offline=True
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

        def opened(run):
            page.goto((run / "report.html").as_uri())
            page.wait_for_selector("body[data-ready]")
            return page

        yield opened
    assert problems == []


def test_the_report_explains_loops_near_misses_and_the_truth(show, demo, tmp_path):
    run = shutil.copytree(demo[0], tmp_path / "run")
    bovw("evaluate", run, "--truth", run / "groundtruth.txt", "--max-distance", 1)
    page, loops = show(run), rows(run / "loops.csv")
    expect(page.locator("h1")).to_have_text(f"{len(loops)} loops in 140 frames")
    expect(page.locator("#funnel")).to_contain_text("min_confidence = 0.5")
    expect(page.locator("#trajectory")).to_be_visible()

    page.locator("#list tr").nth(3).click()
    expect(page.locator("#detail-title")).to_contain_text(
        "frame {query_frame} and frame {match_frame}".format(**loops[2])
    )
    expect(page.locator("#evidence")).to_contain_text(f"{loops[2]['inliers']} distinct")
    expect(page.locator("#pair")).to_be_visible()
    for button, title in (("Near misses", "Near miss:"), ("False (", "False loop:")):
        page.get_by_role("button", name=button).click()
        page.locator("#list tr").nth(1).click()
        expect(page.locator("#detail-title")).to_contain_text(title)


def test_names_stay_text_and_a_run_without_loops_has_a_report(show, tmp_path):
    folder = write_images(tmp_path / "<" / "script><img src=x id=planted> &amp; \\1", [picture(0)])
    bovw("replay", folder, "--out", tmp_path / "run")
    page = show(tmp_path / "run")
    expect(page.locator("#inputs")).to_contain_text(str(folder))
    expect(page.locator("#planted")).to_have_count(0)
    expect(page.locator("h1")).to_have_text("0 loops in 1 frame")
