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
        ("local.d/milter_headers.conf", f'.include(glob=true) "/h.d/*.conf"\n{ROUTINE}/* a note */', True),
        ("local.d/milter_headers.conf", '# header = "X-Spam-Flag";', False),
        ("local.d/milter_headers.conf.bak", ROUTINE, False),
        ("local.d/milter_headers.conf", f"/* {ROUTINE} */", None),
        ("local.d/milter_headers.conf", ROUTINE.replace('["spam-header"]', "[]"), None),
        ("local.d/milter_headers.conf", f"{ROUTINE}enabled = false;", None),
        ("local.d/milter_headers.conf", '.include "/elsewhere/headers.conf"', None),
        ("local.d.bak/milter_headers.conf", ROUTINE, None),
        ("rspamd.local.lua", 'if #symbols > 0 then add["X-Spam-Flag"] = "YES" end', None),
    ],
)
def test_rspamds_files_say_whether_it_writes_the_flag(tmp_path, name, text, expected):
    (tmp_path / "rspamd.conf").write_text('.include "$CONFDIR/common.conf"')
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert writes_the_flag(tmp_path) is expected


def test_a_linked_folder_is_read_and_a_missing_one_tells_nothing(tmp_path):
    folder = tmp_path / "rspamd"
    assert writes_the_flag(folder) is None
    folder.mkdir()
    (kept := tmp_path / "repository").mkdir()
    (folder / "local.d").symlink_to(kept)
    (kept / "settings.conf").write_text('apply { add_headers { "X-Spam-Flag" = "YES"; } }')
    assert writes_the_flag(folder) is None
