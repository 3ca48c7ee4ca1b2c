import cv2
import numpy as np

from uav_detector.candidates.anomalies import compute_thermal_maps


def test_integer_and_float_images_give_the_same_saliency():
    image = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (90, 120), "u1"), None, 2)
    image[40:46, 50:54], image[10:14, 20:26] = 255, 0
    maps, expected = compute_thermal_maps(image), compute_thermal_maps(image * np.float32(4) + 8000)
    np.testing.assert_allclose(maps.warm.saliency, expected.warm.saliency, rtol=1e-3)
    np.testing.assert_allclose(maps.cool.saliency, expected.cool.saliency, rtol=1e-3)
