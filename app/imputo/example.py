"""A small made-up table of patients, to try the service on."""

import random
from typing import Any


def example_rows(count: int, seed: int = 0) -> list[dict[str, Any]]:
    generator, rows = random.Random(seed), []
    for number in range(1, count + 1):
        age, smoker = generator.randint(20, 80), generator.random() < 0.3
        bmi = generator.lognormvariate(3.15 + age / 500, 0.15)
        cells = {
            "age": age,
            "waist": round(generator.gauss(25 + 2.5 * bmi, 4), 1),
            "bmi": round(bmi, 1),
            "systolic": round(generator.gauss(80 + 0.5 * age + 0.8 * bmi + 14 * smoker, 6)),
            "smoker": "yes" if smoker else "no",
        }
        rows.append(
            {"id": f"p{number}"} | {name: None if generator.random() < 0.1 else cell for name, cell in cells.items()}
        )
    return rows
