import pytest

from core.simulation.run import simulate, simulating

SEEDS_PER_TEST = 100


@pytest.mark.parametrize("first", range(0, 1000, SEEDS_PER_TEST))
def test_every_promise_holds_among_random_clients_faults_and_crashes(first):
    with simulating():
        seeds = range(first, first + SEEDS_PER_TEST)
        failed = {f"tests/simulate {n}": found for n in seeds if (found := simulate(n).violations)}

    assert failed == {}


def test_a_command_that_arrives_as_its_turn_is_cancelled_is_no_crash():
    with simulating():
        assert simulate(99176).violations == []


def test_a_seed_replays_exactly():
    def story(seed):
        lines = []
        simulate(seed, lambda *what: lines.append(repr(what)))
        return lines

    with simulating():
        first, second = ([story(seed) for seed in range(20)] for _ in range(2))

    assert first == second
    assert first[0] != first[1]
