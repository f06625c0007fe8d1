import pytest

from tests.support.installation import wait_for


@pytest.mark.one_database
def test_web_process_takes_up_the_spool_before_any_request(installation):
    spool = installation.folder / "data" / "spool"
    spool.mkdir(parents=True)
    # Only draining sets a file aside, so a damaged one shows that it ran.
    (spool / "1-7-left.batch").write_bytes(b"damaged")
    installation.start("serve", "--bind", "127.0.0.1:0", "--no-jobs", "--workers", "1")
    wait_for((spool / "1-7-left.unreadable").exists)
