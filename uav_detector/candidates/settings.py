"""The options of candidates, for Python, the node and the command line alike."""

from dataclasses import dataclass
from functools import cached_property

from uav_detector.candidates.target_colour import TargetColour, parse_target_colour
from uav_detector.core.options import check_options, define_option


@dataclass(frozen=True)
class CandidateSettings:
    candidates: int = define_option(
        3, "Most candidates to review for each frame's worth of new ground; 0 for none.", (0, 100)
    )
    target_colour: str = define_option(
        "", "Rank this clothing colour first: a name, a hex value or a sample image."
    )

    def __post_init__(self) -> None:
        check_options(self)
        _ = self.parsed_colour  # an invalid colour fails here, before any frame

    @cached_property
    def parsed_colour(self) -> TargetColour | None:
        return parse_target_colour(self.target_colour) if self.target_colour.strip() else None
