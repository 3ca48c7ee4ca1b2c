import json
import uuid

import pytest

from uav_detector.report.page import Report, write_report
from uav_detector.sightings.review import Review

from support.browser import open_browser, set_viewport, wait_until


class ReportPage:
    """Drives a report in the browser."""

    def __init__(self, browser, download_directory, path):
        self.browser, self.download_directory, self.path = browser, download_directory, path
        self.review = Review(uuid.uuid4().hex[:16], "Grimsel / day 2")  # a new storage key

    def open_report(self, sightings, width=1300, review=None, **fields):
        review = (review or self.review).to_json()
        write_report(self.path, Report(self.review.name, sightings, review, **fields))
        self.open_file(self.path, width)

    def open_file(self, path, width=1300):
        set_viewport(self.browser, width)
        self.browser.get(path.as_uri())

    def find_element(self, selector):
        return self.browser.find_element("css selector", selector)

    def get_text(self, selector):
        return self.find_element(selector).text

    def run_script(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def create_actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0)

    def press_keys(self, keys):
        self.create_actions().send_keys(keys).perform()

    def get_statuses(self):
        """By key, for the cards that have one."""
        script = """return Object.fromEntries([...document.querySelectorAll("[data-key]")]
            .map(({dataset}) => [dataset.key, dataset.status]).filter(([, status]) => status))"""
        return self.run_script(script)

    def get_view_box(self, selector):
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        return list(map(float, self.find_element(selector).get_dom_attribute("viewBox").split()))

    def click_save(self, file_format):
        self.find_element("#save-menu summary").click()
        self.find_element(f"[data-action=save][value={file_format}]").click()

    def save_file(self, file_format):
        pattern = f"*.{file_format}"
        for path in self.download_directory.glob(pattern):
            path.unlink()
        self.click_save(file_format)
        (path,) = wait_until(
            lambda: [path for path in self.download_directory.glob(pattern) if path.stat().st_size]
        )
        return path

    def load_review(self, content, encoding="utf-8"):
        """Return the page's message."""
        path = self.path.with_name(f"{uuid.uuid4().hex}.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        self.find_element("#review-files").send_keys(str(path))
        wait_until(lambda: path.name in self.get_text("#message"))
        return self.get_text("#message")


@pytest.fixture(scope="module")
def browser_session(tmp_path_factory):
    download_directory = tmp_path_factory.mktemp("downloads")
    with open_browser(download_directory) as browser:
        yield browser, download_directory


@pytest.fixture
def page(browser_session, tmp_path):
    page = ReportPage(*browser_session, tmp_path / "report.html")
    yield page
    assert page.browser.get_log("browser") == []
