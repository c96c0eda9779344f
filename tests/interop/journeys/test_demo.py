import re

from tests.harness import Gateway


def test_the_demo_tells_the_whole_loop_and_touches_nothing_of_the_users(tmp_path):
    user = Gateway(tmp_path)
    told = user.cli("demo").stdout
    assert "count 64;" in told and told.count(", identical") == 2
    assert "hunter: Please review" in told and "refused: Unknown tool" in told
    for row in ("hunter +strategy +logs.read +allow +ok", "reviewer +agent +logs.read +deny +denied"):
        assert re.search(row, told)
    assert not user.home.exists()


def test_the_demo_on_real_events(tmp_path, data_dir):
    told = Gateway(tmp_path).cli("demo", data_dir / "cloudtrail").stdout
    assert "2,900 events" in told and "for 10.8.8.10 at 2023-07-10T13:00:00Z" in told
    assert "count 281;" in told and told.count(", identical") == 2
