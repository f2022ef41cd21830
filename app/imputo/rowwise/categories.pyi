from imputo.uncertainty.categories import CategoryCalibration

class RowCategory:
    def __init__(self, calibration: CategoryCalibration) -> None: ...
    def probabilities(
        self, members: list[list[float]], weights: list[float], signals: list[float], gap_share: float, excess: float
    ) -> list[float]: ...
