from evaluation import fleet


def test_three_weeks_of_a_fleet_page_for_each_failure_and_seldom_otherwise():
    pages, unwanted, missed = fleet.judge(seed=2)
    assert not missed
    assert len(unwanted) <= pages / 5
