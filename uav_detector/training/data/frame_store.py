"""Training frames, decoded once and cached at the detector's working scale."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from uav_detector.core.arrays import Array
from uav_detector.core.machine import count_usable_cores
from uav_detector.datasets.labels import Labels
from uav_detector.datasets.mix import DatasetMix
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.resizing import rescale_image
from uav_detector.inference.resizing import compute_working_scale


class FrameStore:
    """Caches frames in up to 40% of the machine's memory, and decodes the rest on demand."""

    def __init__(self, mix: DatasetMix, size: int, channels: int, processes: int = 1) -> None:
        self.mix, self._size, self.channels = mix, size, channels
        self._samples = [sample for part in mix.parts for sample in part.dataset.samples]
        counts = [len(part.dataset.samples) for part in mix.parts]
        self.parts = np.repeat(np.arange(len(counts)), counts)  # the part index of each frame
        self.extents = np.zeros((len(self._samples), 2), np.int64)  # width and height
        self._cache: dict[int, Array] = {}
        self.labels: list[Labels] = []
        free_bytes = 0.4 * psutil.virtual_memory().total / processes
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            decoded = pool.map(self._decode_frame, range(len(self._samples)))
            for index, (pixels, labels) in enumerate(decoded):
                self.labels.append(labels)
                self.extents[index] = pixels.shape[1::-1]
                free_bytes -= pixels.nbytes
                if free_bytes > 0:
                    self._cache[index] = pixels

    def get_pixels(self, index: int) -> Array:
        return self._cache[index] if index in self._cache else self._decode_frame(index)[0]

    def _decode_frame(self, index: int) -> tuple[Array, Labels]:
        sample, entry = self._samples[index], self.mix.parts[self.parts[index]].entry
        image = to_model_input(sample.load_image(), self.channels)
        scaled = rescale_image(image, entry.scale * compute_working_scale(image.shape, self._size))
        labels = sample.labels.scale_boxes(*np.divide(scaled.shape[1::-1], image.shape[1::-1]))
        return scaled.reshape(*scaled.shape[:2], -1), labels
