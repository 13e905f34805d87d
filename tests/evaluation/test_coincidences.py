import pytest

from evaluation import coincidences


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_a_pager_hears_of_each_of_two_unrelated_faults_as_soon_as_of_one_alone(seed):
    assert coincidences.judge(seed)["are both named to the pager as soon as each is alone"]
