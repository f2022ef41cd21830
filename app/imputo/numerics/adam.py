"""Adam (Kingma and Ba 2015) for gradients worked out by hand. torch's optimisers take seconds to import."""

from imputo.numerics.arrays import Array


class Adam:
    def __init__(self, parameters: Array, momentum: float = 0.9, memory: float = 0.999) -> None:
        self.parameters, self.momentum, self.memory = parameters, momentum, memory
        self.mean, self.square, self.steps = parameters * 0, parameters * 0, 0

    def step(self, gradient: Array, rate: float) -> None:
        """Changes the parameters in place."""
        self.steps += 1
        self.mean += (1 - self.momentum) * (gradient - self.mean)
        self.square += (1 - self.memory) * (gradient * gradient - self.square)
        size = (self.square / (1 - self.memory**self.steps)) ** 0.5 + 1e-8
        self.parameters -= rate / (1 - self.momentum**self.steps) * self.mean / size
