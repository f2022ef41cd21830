# cython: cdivision=True, wraparound=False
"""`category_features` and `CategoryCalibration.apply`."""

from imputo.uncertainty.categories import LOG_SHARPNESS_RANGE

from libc.math cimport exp, log, pow

from imputo.rowwise.scalars cimport clip


cdef class RowCategory:
    cdef list scales
    cdef double log_sharpness, trust

    def __init__(self, calibration):
        self.scales = list(zip(calibration.centre.tolist(), calibration.spread.tolist(), calibration.slopes.tolist()))
        self.log_sharpness, self.trust = calibration.log_sharpness, calibration.trust

    def probabilities(self, list members, list weights, list signals, double gap_share, double excess):
        cdef double disagreement = 0, free = self.log_sharpness, mean, mixed, chance, weight
        cdef double feature, centre, spread, slope
        cdef list blended = []
        for chances in zip(*members):
            mean, mixed = <double>sum(chances) / len(members), 0
            for chance, weight in zip(chances, weights):
                disagreement += (chance - mean) ** 2 / len(members)
                mixed += weight * chance
            blended.append(mixed)
        for feature, (centre, spread, slope) in zip([gap_share, log(disagreement + 1e-4), *signals], self.scales):
            free += clip((feature - centre) / spread, -3, 3) * slope
        cdef double sharpness = exp(clip(free, LOG_SHARPNESS_RANGE[0], LOG_SHARPNESS_RANGE[1])), greatest = max(blended)
        cdef list powers = [pow(max(chance, 1e-6) / greatest, sharpness) for chance in blended]
        cdef double total = sum(powers), trust = self.trust / (1 + excess / 2)
        return [trust * chance / total + (1 - trust) / len(powers) for chance in powers]
