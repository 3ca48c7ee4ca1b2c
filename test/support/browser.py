"""Headless Chromium, for the tests of the report and the console."""

import os
import shutil
import time

import pytest

_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def open_browser(download_directory):
    """Return a WebDriver, which is a context manager."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in [*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    preferences = {
        "download.default_directory": str(download_directory),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def set_viewport(browser, width, height=800):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def wait_until(get_value, timeout=30):
    """Return the first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"no truthy value within timeout={timeout} s"
        time.sleep(0.05)
    return value
