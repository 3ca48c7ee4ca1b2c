"""Replay's time on a 4K survey video and on a directory of 12-megapixel photos.

Usage: python benchmarks/cards.py PHOTO [--photos 500] [--seconds 60] [--every-frame]
    [--model visible] [--directory DIRECTORY] [--noise]

The video is a pan at 10 m/s over one large photo, mirrored to be endless, in H.264 at about
100 Mbit/s as DJI records it. The photos are tagged copies of one strip of it. With --directory, the
generated files are kept there, and a later run uses them again.

A noiseless pan puts half of its bits in key frames. --noise adds sensor noise and limits the size
of a frame, which spreads the bits over all frames.
"""

import argparse
import os
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from replay_process import time_replay
from scipy.optimize import linear_sum_assignment

from uav_detector.candidates.candidate import CANDIDATE_SOURCE
from uav_detector.core.boxes import as_boxes, compute_intersections
from uav_detector.core.classes import get_group
from uav_detector.geo.capture import FILM_DIAGONAL
from uav_detector.imaging.files import read_image

METRES_PER_PIXEL, FOCAL_LENGTH, METRES_PER_DEGREE = 0.025, 24, 110_574.3
START_TIME = datetime(2024, 5, 23)
XMP_SEGMENT = (
    'http://ns.adobe.com/xap/1.0/\0<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/>'
    "</rdf:RDF></x:xmpmeta>"
)


def crop_view(ground, north, width, height):
    top = -round(north / METRES_PER_PIXEL)
    return ground.take(np.arange(top, top + height), 0, mode="wrap")[:, :width]


def get_flying_height(width, height):
    return METRES_PER_PIXEL * FOCAL_LENGTH / FILM_DIAGONAL * np.hypot(width, height)


def write_video(path, ground, seconds, has_noise):
    """One pass over the ground is encoded, and its packets are repeated."""
    loop_frame_count = round(len(ground) * METRES_PER_PIXEL / 10) * 30
    ground, cues = (
        cv2.resize(ground, (ground.shape[1], round(loop_frame_count / 3 / METRES_PER_PIXEL))),
        [],
    )
    with av.open(str(path), "w") as file:
        settings = "keyint=30:scenecut=0:bframes=0:cabac=1:deblock=1"
        settings += ":sliced-threads=0:vbv-maxrate=100000:vbv-bufsize=15000" * has_noise
        options = {"preset": "ultrafast", "b": "100M", "x264-params": settings}
        stream = file.add_stream("libx264", 30, options=options, width=3840, height=2160)
        packets, rng = [], np.random.default_rng(0)
        noise = rng.integers(0, 5, (2160 + loop_frame_count * 7, 3840), np.uint8) * has_noise
        for index in range(min(loop_frame_count, 30 * seconds)):
            planes = cv2.cvtColor(crop_view(ground, index / 3, 3840, 2160), cv2.COLOR_BGR2YUV_I420)
            planes[:2160] += noise[7 * index :][:2160]  # limited-range luma cannot overflow
            packets += stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p"))
        packets += stream.encode()
        for index in range(30 * seconds):
            packet_data = packets[index % loop_frame_count]
            packet = av.Packet(bytes(packet_data))
            packet.pts = packet.dts = index
            packet.stream, packet.time_base, packet.is_keyframe = (
                stream,
                packet_data.time_base,
                packet_data.is_keyframe,
            )
            file.mux(packet)
            start = f"00:{index // 1800:02d}:{index / 30 % 60:06.3f}"
            cues.append(
                f"{index + 1}\n{start} --> {start}\n[focal_len: {FOCAL_LENGTH}.00] "
                f"[latitude: {index / 3 / METRES_PER_DEGREE:.6f}] [longitude: 1.000000] "
                f"[rel_alt: {get_flying_height(3840, 2160):.1f}] [gb_yaw: 0.0 gb_pitch: -90.0]\n\n"
            )
    path.with_suffix(".srt").write_text("".join(cues))


def write_photos(directory, ground, count):
    step, exif = len(ground) * METRES_PER_PIXEL / 6, Image.Exif()
    exif[0x8769] = {0xA405: FOCAL_LENGTH}
    for index in range(6):
        image = Image.fromarray(crop_view(ground, index * step, 4000, 3000)[..., ::-1])
        image.save(directory / f"{index}.jpg", quality=93, exif=exif)
    for index in range(count):
        tags = {
            "GpsLatitude": index * step / METRES_PER_DEGREE,
            "GpsLongitude": 1,
            "GimbalYawDegree": 0,
        }
        tags |= {"RelativeAltitude": get_flying_height(4000, 3000), "GimbalPitchDegree": -90}
        tags["UTCAtExposure"] = (START_TIME + timedelta(seconds=3 * index)).isoformat()
        attributes = " ".join(f'drone-dji:{key}="{value}"' for key, value in tags.items())
        xmp = XMP_SEGMENT.format(attributes).encode()
        content, path = (
            (directory / f"{index % 6}.jpg").read_bytes(),
            directory / f"card/DJI_{index:04d}_W.JPG",
        )
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(
            content[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp + content[2:]
        )


def run_replay(label, source, model, *options):
    start_cpu_seconds = sum(os.times()[2:4])
    summary, seconds, megabytes = time_replay(source, "--visible-model", model, *options)
    cpu_seconds = sum(os.times()[2:4]) - start_cpu_seconds
    print(
        f"{label}: {seconds:.1f} s, CPU {cpu_seconds:.1f} s, {summary['frames']} frames, "
        f"peak {megabytes:.0f} MB, "
        f"confirmed {summary['confirmed_sightings']}",
        flush=True,
    )
    return [
        s for s in summary["sighting_list"] if get_group(s.class_name) == "person" and s.position
    ]


def get_ground_boxes(sightings):
    """Each sighting's best detection, in the pixels of the video's first frame. A merged
    sighting's own box may be a candidate's."""
    parts = [
        next((p for p in sighting.parts if not p.origin.startswith(CANDIDATE_SOURCE)), sighting)
        for sighting in sightings
    ]
    shifts = np.array([part.frame for part in parts]) / 3 / METRES_PER_PIXEL
    return as_boxes([part.box for part in parts]) - np.outer(shifts, (0, 1, 0, 1))


def compare_sightings(sampled, exhaustive):
    """Matches the sightings one to one, by their boxes on the ground. A position would not do: a
    large box that the frame's edge cuts moves it by metres."""
    confirmed_people = [sighting for sighting in exhaustive if sighting.confirmed]
    overlaps = compute_intersections(*map(get_ground_boxes, (confirmed_people, sampled))) > 0
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    matched = [sampled[column] for column in columns[overlaps[rows, columns]]]
    print(
        f"of its {len(confirmed_people)} people, sampling lists {len(matched)} and confirms "
        f"{sum(sighting.confirmed for sighting in matched)}; "
        f"{overlaps.any(1).sum() - len(matched)} more overlap one that it lists"
    )
    for label, people in (("sampling", sampled), ("the full pass", exhaustive)):
        print(
            f"{label} lists {len(people)} people, and confirms {sum(s.confirmed for s in people)}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--every-frame", action="store_true")
    parser.add_argument("--model", default="visible")
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--noise", action="store_true")
    arguments = parser.parse_args()
    photo = cv2.resize(read_image(arguments.photo), (4000, 2250))
    ground = np.vstack([photo, photo[::-1]])
    with tempfile.TemporaryDirectory() as temporary_directory:
        root, model = arguments.directory or Path(temporary_directory), arguments.model
        if seconds := arguments.seconds:
            video = (
                root
                / f"{arguments.photo.stem}-{seconds}s{'-noise' * arguments.noise}/DJI_0001_W.MP4"
            )
            if not video.with_suffix(".srt").exists():
                video.parent.mkdir(parents=True, exist_ok=True)
                write_video(video, ground, seconds, arguments.noise)
            sampled = run_replay(f"{seconds} s of 4K", video, model)
            if arguments.every_frame:
                compare_sightings(sampled, run_replay("every frame", video, model, "--every-frame"))
        if count := arguments.photos:
            directory = root / f"{arguments.photo.stem}-{count}-photos"
            if not directory.exists():
                directory.mkdir(parents=True)
                write_photos(directory, ground, count)
            run_replay(f"{count} photos", directory / "card", model)


if __name__ == "__main__":
    main()
