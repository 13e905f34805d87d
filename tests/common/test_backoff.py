from sentinel.common.backoff import Backoff


def test_delays_double_up_to_the_limit_and_start_again_after_a_reset():
    backoff = Backoff(10, 60)
    assert not backoff.remaining
    assert [backoff.next_delay() for _ in range(5)] == [10, 20, 40, 60, 60]
    backoff.reset()
    assert 50 < backoff.remaining <= 60
    assert backoff.next_delay() == 10
