import pytest

from fairpack.fairness.history import Meter

DAY = 86_400


def test_many_short_pods_cost_exactly_what_one_long_pod_does():
    short, long = Meter(DAY), Meter(DAY)
    long.add(1, now=0)
    for start in range(0, 100_000, 10):
        short.add(1, now=start)
        short.add(-1, now=start + 10)
    assert short.history_at(100_000) == pytest.approx(long.history_at(100_000), rel=1e-9)
    assert long.history_at(100_000) == pytest.approx(1 - 0.5 ** (100_000 / DAY))


def test_history_halves_in_a_half_life_and_ignores_a_clock_set_back():
    meter = Meter(DAY, history=8, updated=DAY)
    assert (meter.history_at(2 * DAY), meter.history_at(0)) == pytest.approx((4, 8))


def test_fractions_leave_no_residue():
    meter, sizes = Meter(DAY), [1 / 7, 0.3, 1 / 3, 0.001] * 1000
    for size in (*sizes, *(-size for size in sorted(sizes))):
        meter.add(size, now=0)
    assert meter.held == 0
