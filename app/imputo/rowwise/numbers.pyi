from imputo.uncertainty.domain import Domains
from imputo.uncertainty.numbers import NumberCalibration

class RowNumbers:
    def __init__(self, column_domains: Domains, calibration: NumberCalibration) -> None: ...
    def fill(
        self,
        column: int,
        members: list[list[float]],
        weights: list[float],
        signals: list[float],
        gap_share: float,
        excess: float,
        level: float | None,
        median: bool,
    ) -> tuple[float, float, list[float]]: ...
