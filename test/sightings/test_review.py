"""Merging reviews loses no decision."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_detector import UavDetectorError
from uav_detector.sightings.review import Review, parse_review
from uav_detector.sightings.review_store import ReviewStore

EMPTY = Review("id", "name")
VERDICTS = st.sampled_from(["confirmed", "rejected", ""])


@settings(max_examples=40)
@given(st.lists(st.lists(VERDICTS, min_size=1, max_size=3), min_size=1, max_size=3), st.randoms())
def test_each_files_last_decision_counts_in_any_merge_order(histories, random):
    reviews = [
        reduce(lambda r, verdict: r.with_decision("1", verdict), h, EMPTY) for h in histories
    ] * 2
    random.shuffle(reviews)
    merged = parse_review(json.loads(json.dumps(reduce(Review.merge, reviews).to_json())))
    verdicts = {history[-1] for history in histories} - {""}
    assert merged.get_decision("1").verdict == (
        "conflict" if len(verdicts) > 1 else "".join(verdicts)
    )


def test_disagreeing_makes_a_conflict_and_deciding_a_conflict_resolves_it():
    review = EMPTY.with_decision("1", "confirmed", "red coat", "A").with_decision(
        "1", "rejected", "rock", "B"
    )
    assert review.get_decision("1").verdict == "conflict"
    assert set(review.get_decision("1").note.split("; ")) == {"red coat", "rock"}
    assert (
        review.with_decision("1", "rejected", "", "C").merge(review).get_decision("1").verdict
        == "rejected"
    )


def test_only_a_confirmation_is_copied_and_undoing_it_follows():
    assert (
        EMPTY.with_decision("2", "rejected").copy_confirmations("2", "1").get_decision("1").verdict
        == ""
    )
    review = EMPTY.with_decision("2", "confirmed").copy_confirmations("2", "1")
    assert review.get_decision("1").verdict == "confirmed"
    assert review.copy_confirmations("2", "1") == review
    assert (
        review.with_decision("2", "").copy_confirmations("2", "1").get_decision("1").verdict == ""
    )


@pytest.mark.parametrize(
    "field",
    [{"target": "x"}, {"verdict": "conflict"}, {"time": "now"}, {"replaces": [[]]}, {"note": 1}],
)
def test_an_invalid_entry_is_refused_by_its_field_name(field):
    content = EMPTY.to_json() | {"entries": [{"id": "a", "target": "1"} | field]}
    with pytest.raises(UavDetectorError, match=f"{next(iter(field))} must"):
        parse_review(content)


def test_concurrent_writers_lose_no_entry(tmp_path):
    def save_decision(index):
        ReviewStore(tmp_path / "review", "id", "name").merge(
            EMPTY.with_decision(str(index), "confirmed")
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_decision, range(1, 13)))
    assert len(ReviewStore(tmp_path / "review", "id", "name").read().entries) == 12
