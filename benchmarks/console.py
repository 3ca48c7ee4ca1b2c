"""The delay from a new person to their crop and position on the live page, over a slow link.

Chromium connects through a loopback proxy that emulates the link. The proxy has an unbounded
queue, and a lost segment stalls the stream for a TCP retransmission timeout, which doubles if the
retransmission is lost too.

Usage: python benchmarks/console.py [--people 30]
"""

import argparse
import asyncio
import random
import shutil
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
from selenium import webdriver

from uav_detector import Detector
from uav_detector.frame import Frame
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.sightings.sighting import Sighting
from uav_detector.web.live_console import LiveConsole

SEGMENT_BYTES, HEADER_BYTES = 1400, 52
ONE_WAY_SECONDS = 0.05
RETRANSMISSION_SECONDS = 0.2 + 2 * ONE_WAY_SECONDS
FAST_RATE = 20e6
# Name, bits per second, loss probability, earlier sightings, and whether the link is fast until
# just before each person.
SCENARIOS = [
    ("20 Mbit/s", FAST_RATE, 0.0, 0, False),
    ("200 kbit/s", 200e3, 0.0, 0, False),
    ("200 kbit/s, 5% loss", 200e3, 0.05, 0, False),
    ("the same, 5,000 sightings loading", 200e3, 0.05, 5000, False),
    ("the same, just after 20 Mbit/s", 200e3, 0.05, 0, True),
    ("200 kbit/s, 10% loss", 200e3, 0.1, 0, False),
]
OBSERVER_SCRIPT = """
window.shownTimes = {};
window.frameWidths = [];
document.querySelector("#alert img").onload = () => {
  const alert = document.querySelector("#alert");
  if (alert.textContent.includes("46.500000")) shownTimes[alert.dataset.id] ??= Date.now() / 1000;
};
const originalDrawFrame = drawFrame;
drawFrame = () => { frameWidths.push(frame.image.width); originalDrawFrame(); };
"""


class ThrottlingProxy:
    def __init__(self, upstream_port):
        self.rate, self.loss, self.downstream_bytes = FAST_RATE, 0.0, 0
        self._upstream_port, self._random = upstream_port, random.Random(0)
        self._link_free_times = {}  # by direction; all connections share the link
        self._loop = asyncio.new_event_loop()
        server = asyncio.start_server(self._relay_connection, "127.0.0.1", 0)
        self.port = self._loop.run_until_complete(server).sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _relay_connection(self, reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", self._upstream_port)
        with suppress(ConnectionError):
            await asyncio.gather(
                self._relay_segments(reader, upstream[1], False),
                self._relay_segments(upstream[0], writer, True),
            )

    async def _relay_segments(self, reader, writer, is_downstream):
        delivery_time = 0.0
        while segment := await reader.read(SEGMENT_BYTES):
            loss_count = 0
            while self._random.random() < self.loss:
                loss_count += 1
            wire_bytes = (len(segment) + HEADER_BYTES) * (1 + loss_count)
            self.downstream_bytes += wire_bytes * is_downstream
            start = max(self._loop.time(), self._link_free_times.get(is_downstream, 0))
            end = start + 8 * wire_bytes / self.rate
            end += RETRANSMISSION_SECONDS * (2**loss_count - 1)
            self._link_free_times[is_downstream] = end
            delivery_time = max(end + ONE_WAY_SECONDS, delivery_time + 1e-6)
            self._loop.call_at(delivery_time, writer.write, segment)
        self._loop.call_at(delivery_time + 1e-6, writer.close)


def create_inputs():
    """Return a textured 1280 x 720 colour frame, and a person with a crop of the largest size."""
    rng = np.random.default_rng(0)
    channels = [generate_fractal_noise((720, 1280), rng) for _ in range(3)]
    image = (128 + 30 * np.dstack(channels) + rng.normal(0, 8, (720, 1280, 1))).clip(0, 255)
    image = image.astype(np.uint8)
    result = Pipeline(PipelineConfig(Detector("visible", device="cpu"))).process(Frame(image))
    crop = encode_image(image[:96, :96])
    now = time.time()
    return result, Sighting(
        0, "person", 0.9, now, now, 3, [1], [0, 0, 0], 5.0, 46.5, 8.0, False, crop
    )


def measure_scenario(browser, result, person, person_count, scenario):
    name, rate, loss, earlier_count, starts_fast = scenario
    earlier = [replace(person, id=10_000 + index) for index in range(earlier_count)]
    sent_times, call_seconds, rng = {}, [], random.Random(0)

    def feed_frames(seconds):
        for _ in range(round(10 * seconds)):
            frame_result, start = replace(result), time.perf_counter()
            console.on_frame(frame_result)
            call_seconds.append(time.perf_counter() - start)
            time.sleep(0.1)

    with closing(LiveConsole(0, earlier=earlier)) as console:
        proxy = ThrottlingProxy(console.port)
        proxy.rate, proxy.loss, start = rate, loss, time.time()
        browser.get(f"http://127.0.0.1:{proxy.port}/")
        load_seconds = time.time() - start
        browser.execute_script(OBSERVER_SCRIPT)
        feed_frames(3)
        start, proxy.downstream_bytes = time.time(), 0
        browser.execute_script("frameWidths.length = 0")
        for sighting_id in range(1, person_count + 1):
            if starts_fast:
                proxy.rate, proxy.loss = FAST_RATE, 0.0
                feed_frames(2)
                proxy.rate, proxy.loss = rate, loss
                feed_frames(rng.uniform(0.1, 0.5))
            sent_times[sighting_id] = time.time()
            console.on_sightings({sighting_id: replace(person, id=sighting_id)})
            feed_frames(rng.uniform(1.5, 2.5))
        seconds, bit_count = time.time() - start, 8 * proxy.downstream_bytes
        widths = browser.execute_script("return frameWidths")
        feed_frames(3)
        shown_times = browser.execute_script("return shownTimes")
        browser.get("about:blank")
    delays = [shown_times.get(str(key), np.inf) - sent for key, sent in sent_times.items()]
    print(
        f"{name}: delay median {np.median(delays):.2f} s, worst {max(delays):.2f} s, "
        f"{sum(delay < 2 for delay in delays)} of {len(delays)} within 2 s; video "
        f"{len(widths) / seconds:.1f} Hz, median width {np.median(widths):.0f}; "
        f"{bit_count / seconds / 1000:.0f} kbit/s; page load {load_seconds:.1f} s; on_frame median "
        f"{1e6 * np.median(call_seconds):.0f} us",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=30)
    parser.add_argument("--scenarios", type=int, nargs="*", default=range(len(SCENARIOS)))
    arguments = parser.parse_args()
    result, person = create_inputs()
    print(f"crop: {len(person.crop)} bytes")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "no-sandbox", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        for index in arguments.scenarios:
            measure_scenario(browser, result, person, arguments.people, SCENARIOS[index])


if __name__ == "__main__":
    main()
