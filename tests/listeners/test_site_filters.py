"""Reading from Postfix's and Rspamd's settings what runs before our milter."""

import pytest

from mailfilter.listeners.site_filters import Before, by_the_list, writes_the_flag

OURS, SOCKET = "127.0.0.1:10026", "/var/spool/postfix/mf/milter.sock"
ROUTINE = 'use = ["spam-header"];\r\nroutines { spam-header { header = "x-spam-FLAG"; } }\r\n'


@pytest.mark.parametrize(
    ("listed", "ours", "rspamd_flags", "expected"),
    [
        (f"inet:{OURS}", OURS, True, Before.NO_FLAGGER),
        (f"inet:localhost:8891, unix:opendmarc/opendmarc.sock inet:{OURS}", OURS, None, Before.NO_FLAGGER),
        (f"inet:{OURS} inet:localhost:11332", OURS, True, Before.NO_FLAGGER),
        (f"inet:[::1]:11332, {{ inet:{OURS}, default_action=accept }}", OURS, None, Before.OTHER_MILTER),
        (f"inet:[::1]:11332, inet:{OURS}", OURS, True, Before.FLAGGER),
        (f"inet:[::1]:11332, inet:{OURS}", OURS, False, Before.NO_FLAGGER),
        (f"inet:10.0.0.5:11332, inet:{OURS}", OURS, False, Before.OTHER_MILTER),
        ("unix:amavis/milter.sock,unix:mf/milter.sock", SOCKET, False, Before.OTHER_MILTER),
        ("unix:rspamd/milter.sock, unix:mf/milter.sock", SOCKET, None, Before.OTHER_MILTER),
        ("unix:rspamd/milter.sock, unix:mf/milter.sock", SOCKET, False, Before.NO_FLAGGER),
        ("unix:mf/milter.sock, unix:rspamd/milter.sock", SOCKET, None, Before.NO_FLAGGER),
        ("inet:rspamd:10026, inet:localhost:10026", OURS, False, Before.OTHER_MILTER),
        ("unix:clamav/clamav-milter.ctl inet:localhost:10026", OURS, None, Before.NO_FLAGGER),
        ("inet:localhost:11332", OURS, False, Before.UNKNOWN),
        ("", OURS, None, Before.UNKNOWN),
        ("", OURS, True, Before.FLAGGER),
    ],
)
def test_a_filter_before_us_is_found_in_postfixs_list(listed, ours, rspamd_flags, expected):
    assert by_the_list(listed, ours, rspamd_flags) is expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("local.d/milter_headers.conf", ROUTINE, True),
        ("override.d/worker-proxy.inc", 'spam_header = "X-Spam-Flag";', True),
        ("local.d/milter_headers.conf", f'/* {ROUTINE} */\n# header = "X-Spam-Flag";', False),
        ("local.d/milter_headers.conf.bak", ROUTINE, False),
        ("rspamd.local.lua", 'task:get_header("X-Spam-Flag")', None),
    ],
)
def test_rspamds_files_say_whether_it_writes_the_flag(tmp_path, name, text, expected):
    assert writes_the_flag(tmp_path) is None
    (tmp_path / "rspamd.conf").write_text("options {}")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert writes_the_flag(tmp_path) is expected
