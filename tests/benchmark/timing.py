import random
import time
from statistics import median


def medians_ms(requests, rounds):
    """By name. Each round takes them in another order, so that a busy moment slows them all alike."""
    times = {name: [] for name in requests}
    for seed in range(rounds):
        for name in random.Random(seed).sample(list(requests), len(requests)):
            started = time.perf_counter()
            response = requests[name]()
            times[name].append((time.perf_counter() - started) * 1000)
            assert response.status_code == 200, (name, response)
    return {name: median(taken) for name, taken in times.items()}
