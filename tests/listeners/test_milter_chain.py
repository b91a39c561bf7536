"""Telling a flag of the site's own filter from one that came with the message."""

import pytest

from mailfilter.listeners.milter_chain import has_a_filter_before
from mailfilter.message.transport.upstream import has_a_milters_flag

FLAG, HOP, AUTHOR = b"x-spam-flag: Yes\n", b"Received: from a by b\n", b"From: a@example.net\n"


@pytest.mark.parametrize(
    ("listed", "ours", "expected"),
    [
        ("inet:127.0.0.1:10026", "127.0.0.1:10026", False),
        ("inet:localhost:8891, unix:opendmarc/opendmarc.sock inet:127.0.0.1:10026", "127.0.0.1:10026", False),
        ("inet:127.0.0.1:10026 inet:localhost:11332", "127.0.0.1:10026", False),
        ("inet:[::1]:11332, { inet:127.0.0.1:10026, default_action=accept }", "127.0.0.1:10026", True),
        ("unix:amavis/milter.sock,unix:mailfilter/in.sock", "/var/spool/postfix/mailfilter/in.sock", True),
        ("unix:rspamd/milter.sock, unix:mf/milter.sock", "/var/spool/postfix/mf/milter.sock", True),
        ("unix:mf/milter.sock, unix:rspamd/milter.sock", "/var/spool/postfix/mf/milter.sock", False),
        ("inet:rspamd:10026, inet:localhost:10026", "127.0.0.1:10026", True),
        ("unix:clamav/clamav-milter.ctl inet:localhost:10026", "127.0.0.1:10026", False),
        ("inet:localhost:11332", "127.0.0.1:10026", None),
        ("", "127.0.0.1:10026", None),
    ],
)
def test_a_filter_before_us_is_found_in_postfixs_list(listed, ours, expected):
    assert has_a_filter_before(listed, ours) is expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (FLAG + HOP + AUTHOR, True),
        (HOP + AUTHOR + FLAG, True),
        (HOP + FLAG + HOP + AUTHOR + FLAG, True),
        (HOP + FLAG + HOP + AUTHOR, False),
        (HOP + FLAG + AUTHOR, False),
        (HOP + AUTHOR + b"X-Spam-Flag: NO\n", False),
    ],
)
def test_a_forwarders_flag_stands_where_no_milter_puts_one(header, expected):
    assert has_a_milters_flag(header + b"\n" + FLAG) is expected
