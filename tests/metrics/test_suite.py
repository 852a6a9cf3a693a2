"""Several metrics on the same rows."""

import pytest

import runscore as rs
from tests.nestings import filled


def test_the_default_members():
    assert rs.Suite()([1, 2, 3], [1, 2, 4]) == pytest.approx(
        {"mae": 1 / 3, "mbe": -1 / 3, "mse": 1 / 3, "rmse": 3**-0.5, "r2": 0.5}, rel=1e-15
    )


def test_keys_are_snake_case_or_given_and_keep_their_order():
    suite = rs.Suite(rs.AdjustedR2(3), rs.Suite(rs.MedianAE()), rs.D2Tweedie(), self=rs.MAE())
    assert list(suite.result()) == ["adjusted_r2", "median_ae", "d2_tweedie", "self"]
    assert list(rs.loads(rs.dumps(suite)).members) == list(suite.result())


def test_each_member_reads_as_it_would_alone():
    suite = rs.Suite(rs.Suite(), rs.Huber(0.5), rs.Pearson(), wide=rs.Huber(2), top=rs.MaxError())
    alone = {name: filled(member).result() for name, member in suite.members.items()}
    assert filled(suite).result() == pytest.approx(alone, rel=1e-13)


def test_members_share_their_statistics():
    def state(accumulator):
        return rs.dumps(filled(accumulator)).partition('"state"')[2]

    assert state(rs.Suite(rs.R2(), rs.MSE(), rs.RMSE(), rs.AdjustedR2(1))) == state(rs.R2())


def test_a_row_invalid_for_one_member_is_invalid_for_all():
    with pytest.raises(ValueError, match="MSLE needs"):
        rs.Suite(rs.MAE(), rs.MSLE())([0, -9], [0, 0])
    suite = rs.Suite(rs.MAE(), rs.MSLE(), on_invalid="skip")
    suite.update([0, -9], [0, 0])
    suite.update(-9.0, 0.0)
    assert (suite.result(), suite.count, suite.skipped) == ({"mae": 0, "msle": 0}, 1, 2)


def test_on_invalid_comes_from_the_suite_or_from_members_that_agree():
    skipping = rs.MAE(on_invalid="skip")
    assert rs.Suite(skipping).on_invalid == "skip"
    assert rs.Suite(skipping, rs.MSE(), on_invalid="raise").on_invalid == "raise"
    with pytest.raises(ValueError, match="differ in on_invalid"):
        rs.Suite(skipping, rs.MSE())


def test_members_and_results_are_not_the_state():
    member = rs.MAE()
    suite = rs.Suite(member)
    suite.update(2, 0)
    suite.result()["mae"] = 7
    suite.members["mae"].update(9, 0)
    assert (member.count, suite.result()) == (0, {"mae": 2})


def test_two_members_cannot_share_a_key():
    with pytest.raises(ValueError, match="two members have the key 'huber'"):
        rs.Suite(rs.Huber(1), rs.Huber(2))
    with pytest.raises(ValueError, match="two members have the key 'mae'"):
        rs.Suite(rs.Suite(), mae=rs.MSE())


@pytest.mark.parametrize("key", ["", "a.b", "count", "time", "skipped", "key", "key_0"])
def test_a_key_cannot_shadow_a_column_of_the_table(key):
    with pytest.raises(ValueError, match="cannot be a member's key"):
        rs.Suite(**{key: rs.MAE()})


@pytest.mark.parametrize("member", [rs.MAE, "mae", [rs.MAE()], rs.Rolling(rs.MAE(), 3)], ids=repr)
def test_a_suite_holds_only_metrics(member):
    with pytest.raises(TypeError, match="a Suite holds metrics"):
        rs.Suite(member)


def test_a_member_must_be_empty():
    with pytest.raises(ValueError, match="must be empty"):
        rs.Suite(filled(rs.MAE()))


def test_the_limit_on_members():
    members = {f"m{i}": rs.MAE() for i in range(1001)}
    with pytest.raises(ValueError, match="at most 1000 members"):
        rs.Suite(**members)
