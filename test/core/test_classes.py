from dataclasses import replace

import pytest

from uav_detector.core.classes import get_class_info, get_group, get_person_mask, select_classes
from uav_detector.sightings.sighting import Sighting
from uav_detector.sinks.map_files import Marker

PERSON = Sighting(1, "person", 0.3, 0, 1, 5, [1], None, None, None, None, False, b"")


@pytest.mark.parametrize("name", ["Person", "PEDESTRIAN", "People"])
def test_a_person_class_in_any_case_is_treated_as_a_person(name):
    sighting, car = (
        replace(PERSON, class_name=name),
        replace(PERSON, class_name="Car", best_score=1),
    )
    assert sighting.rank == PERSON.rank > car.rank
    assert Marker(sighting).colour == Marker(PERSON).colour != Marker(car).colour
    assert get_class_info(name).top_speed < get_class_info("Car").top_speed
    assert get_person_mask([name, "Car"]).tolist() == [True, False]
    assert select_classes("person", ["Car", name]) == [1]


def test_an_unknown_class_forms_its_own_group():
    assert get_group("Dog") == get_group("dog") != get_group("cat")
    assert not get_class_info("Dog").is_search_target
