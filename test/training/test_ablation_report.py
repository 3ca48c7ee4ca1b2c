from uav_detector.training.ablation_report import format_claims_table
from uav_detector.training.papers import CLAIMS, TABLES
from uav_detector.training.reproduction import RowResult


def parse_claims_table(paper, scores):
    results = [
        RowResult(row, None, 1, 9, [{"map50": score} for score in scores.get(row.recipe.name, ())])
        for row in TABLES[paper]
    ]
    lines = format_claims_table(results, CLAIMS[paper]).splitlines()
    cells = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    return {change: values for change, *values in cells}


def test_a_gain_is_significant_only_outside_the_confidence_interval():
    scores = {"yolov5s": [20, 20.5, 21], "l-yolo-m2": [22], "l-yolo-m3": [24], "l-yolo-m4": [17]}
    table = parse_claims_table("l-yolo", scores)
    # t is 4.30 for two degrees of freedom, the standard deviation is 0.5, and n is 1 and 3.
    assert table["EIoU"] == ["+1.4", "+1.5", "no (±2.5)"]
    assert table["The stride-4 head"] == ["+5.3", "+3.5", "yes (±2.5)"]
    assert table["K-means++ anchors"] == ["+0.8", "-3.5", "yes, opposite sign (±2.5)"]
    assert table["Ghost over PP-LCNet"] == ["+3.6", "", "not trained"]


def test_significance_is_unknown_with_one_seed():
    table = parse_claims_table("g-yolo", {"yolov8n": [80], "g-yolo": [60]})
    assert table["All of G-YOLO"] == ["-3.5", "-20.0", "unknown"]
