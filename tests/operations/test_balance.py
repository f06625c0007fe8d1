import copy
import random

import pytest

from apps.operations.web.balance import Balance


@pytest.mark.parametrize(("processes", "senders"), [(2, 2), (2, 4), (2, 5), (4, 4), (4, 64), (1, 10)])
def test_connections_that_began_in_one_process_spread_and_then_stay(processes, senders):
    chance, first = random.Random(senders), Balance(processes)
    forks = [copy.copy(first) for _ in range(processes)]
    for slot, fork in enumerate(forks):
        fork.slot = slot
        fork.forget_idle()
    homes = dict.fromkeys(range(senders), forks[0])
    for _ in range(50):
        moved = [sender for sender, home in homes.items() if home.should_move(sender)]
        homes |= {sender: chance.choice(forks) for sender in moved}
    counts = [list(homes.values()).count(fork) for fork in forks]
    assert not moved
    assert max(counts) - min(counts) < max(2, max(counts) // 4)
