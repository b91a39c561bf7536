"""Real Postfix in front, real Dovecot behind, and the snippets from the docs in between."""

import re
import shutil
import signal
import smtplib

import dkim
import pytest

from tests.support.dialogue import ANN, BOB, delivered, fields, listener, send
from tests.support.dns import dkim_record, signed
from tests.support.mail import GTUBE, arriving, body_of, eventually, message
from tests.support.programs import REPOSITORY, free_port, snippet

BARE_FLAG = 'use = ["spam-header"]; routines { spam-header { header = "X-Spam-Flag"; value = "YES"; } }'
HOP = b"Received: from a.example by b.example; Tue, 1 Dec 2026 10:14:00 +0000\r\n"


@pytest.fixture
def rig(trained, start_dovecot, start_postfix):
    def rig(way, config="", main="", **dovecot_options):
        sieve = trained.path / "sieve"
        shutil.copytree(REPOSITORY / "rules", sieve)
        dovecot = start_dovecot(
            snippet("dovecot-sieve", {"/etc/dovecot/sieve": sieve, "= 24": f"= {(lmtp := free_port())}"}),
            **dovecot_options,
        )
        ports = {"10024": free_port(), "10025": free_port(), "10026": free_port(), ":24": f":{lmtp}"}
        daemon = trained.serve(config + snippet(f"{way}-listener", ports) + ANN + BOB)
        if way == "smtp":
            postfix = start_postfix(
                dovecot, snippet("postfix-filter-main", ports), snippet("postfix-filter-master", ports)
            )
        else:
            postfix = start_postfix(dovecot, snippet(f"postfix-{way}", ports) + main)
        dovecot.user().create("Receipts", "Lists/Python", "Chör/Alt")
        return daemon, postfix, dovecot

    return rig


def arrival(dovecot, raw, name="ann"):
    """The folder that it lands in, and its bytes there."""
    own = fields(raw)["Message-ID"].encode()
    return eventually(lambda: [each for each in delivered(dovecot.mail / name) if own in each[1]])[0]


@pytest.mark.parametrize("way", ["lmtp", "smtp", "milter"])
def test_mail_is_sorted_and_otherwise_unchanged(rig, trained, way):
    _, postfix, dovecot = rig(way)
    trained.run("learn", "--folder", "Chör/Alt", stdin=arriving("choir"))
    expected = {
        "prize": "Junk",
        "order": "Receipts",
        "list": "Lists/Python",
        "choir-again": "Chör/Alt",
        "flight": "INBOX",
    }
    for kind, folder in expected.items():
        raw = send(postfix.port, arriving(kind))
        landed, data = arrival(dovecot, raw)
        assert (landed, body_of(data)) == (folder, body_of(raw))

    forged = "X-Spam-Flag: YES\nx-spam-flag: YES\nX-Spam-Level: ********\n"
    forged += "X-Mailfilter-Folder: Receipts\nX-Odd:   spaced\n\tand folded\n"
    raw = signed(message("Grüße", ".dot\n" + "x" * 3000 + "\ntrailing  ", extra=forged))
    landed, data = arrival(dovecot, send(postfix.port, raw))
    assert (landed, fields(data)["X-Spam-Flag"], fields(data)["X-Original-X-Spam-Flag"]) == ("INBOX", None, "YES")
    assert "*****" not in fields(data).get("X-Spam-Level", "")
    assert dkim.verify(data, dnsfunc=lambda name, timeout=0: dkim_record().encode())

    raw = send(postfix.port, arriving("prize"), ["ann@example.org", "bob@example.org", "carl@example.org"])
    folders = [arrival(dovecot, raw, name)[0] for name in ("ann", "bob", "carl")]
    assert folders == ["INBOX" if way == "milter" else "Junk", "INBOX", "INBOX"]

    raw = send(postfix.port, arriving("prize"), ["ann@example.org", "postmaster@example.org"])
    landed, data = arrival(dovecot, raw)
    assert (landed, fields(data)["X-Spam-Level"][:5]) == ("Junk", "*****")
    queue_id = re.search(rf"(\w+): message-id={fields(raw)['Message-ID']}", postfix.log.read_text())[1]
    found = [trained.json("log", word) for word in (queue_id, fields(raw)["Message-ID"])]
    assert [[entry["message_id"] for entry in entries] for entries in found] == [[fields(raw)["Message-ID"]]] * 2


@pytest.mark.parametrize(("separator", "prefix"), [("/", ""), (".", "INBOX.")])
def test_sieve_finds_the_folder_whatever_the_server_calls_it(rig, separator, prefix):
    _, postfix, dovecot = rig("lmtp", separator=separator, prefix=prefix)
    dovecot.user().create("Junk")
    landed = [arrival(dovecot, send(postfix.port, arriving(kind)))[0] for kind in ("list", "prize")]
    assert landed == ["Lists/Python", "Junk"]


def test_a_message_has_its_envelope_at_the_milter_and_one_identity_there_and_in_the_mailbox(rig, trained):
    _, postfix, dovecot = rig("milter")
    _, data = arrival(dovecot, send(postfix.port, arriving("order")))
    trained.run("learn", "--ham", stdin=data)
    decision, lesson = trained.json("log", "-n", 2)
    assert (decision["via"], decision["id"]) == ("milter", lesson["id"])
    queue_id = decision["envelope"].pop("queue_id")
    assert f"{queue_id}: client=" in postfix.log.read_text()
    assert decision["envelope"] == {
        "client_ip": "127.0.0.1",
        "helo": "localhost",
        "mail_from": "pat@example.net",
        "recipients": ["ann@example.org"],
    }


def test_the_milter_rejects_only_when_every_recipient_agrees(rig, trained):
    _, postfix, dovecot = rig("milter", "[spam]\nreject_odds = 10000\n")
    with pytest.raises(smtplib.SMTPDataError, match=r"550.*Refused as spam"):
        send(postfix.port, arriving("prize"))
    assert trained.json("log", "-n", 1)[0]["action"] == "rejected"
    assert arrival(dovecot, send(postfix.port, arriving("prize"), ["ann@example.org", "bob@example.org"]))[0] == "INBOX"
    _, data = arrival(dovecot, send(postfix.port, arriving("prize"), "carl@example.org"), "carl")
    assert fields(data)["X-Mailfilter"] is None


def test_a_dead_milter_does_not_stop_mail(rig):
    daemon, postfix, dovecot = rig("milter")
    daemon.stop()
    assert arrival(dovecot, send(postfix.port, arriving("prize")))[0] == "INBOX"


def test_mail_waits_in_the_queue_while_dovecot_or_the_daemon_is_down(rig, trained):
    daemon, postfix, dovecot = rig("lmtp")
    dovecot.stop()
    raw = send(postfix.port, arriving("prize"))
    eventually(lambda: "451 4.4.1" in postfix.log.read_text())
    daemon.stop()
    dovecot.start()
    trained.serve()
    postfix.flush()
    assert arrival(dovecot, raw)[0] == "Junk"
    assert "bounced" not in postfix.log.read_text()


def test_spam_gets_no_vacation_reply_and_is_not_forwarded(rig, trained):
    _, postfix, dovecot = rig("lmtp")
    (scripts := dovecot.mail / "ann.h").mkdir(exist_ok=True)
    (scripts / ".dovecot.sieve").write_text(
        'require ["fileinto", "copy", "mailbox"]; fileinto :copy :create "Forwarded";'
    )
    for path in (scripts, scripts / ".dovecot.sieve"):
        shutil.chown(path, "nobody")
    for kind in ("prize", "order"):
        arrival(dovecot, send(postfix.port, arriving(kind)))
    eventually(lambda: not postfix.queue())
    assert sorted(folder for folder, _ in delivered(dovecot.mail / "ann")) == ["Forwarded", "Junk", "Receipts"]


def test_a_milter_and_the_proxy_judge_once_and_a_new_user_gets_an_id(rig, trained):
    milter = free_port()
    config = 'domains = ["example.org"]\n' + listener("milter", address=f"127.0.0.1:{milter}")
    daemon, postfix, dovecot = rig("lmtp", config, main=f"smtpd_milters = inet:127.0.0.1:{milter}")
    assert (
        arrival(dovecot, send(postfix.port, arriving("order"), ["ann@example.org", "bob@example.org"]))[0] == "Receipts"
    )
    landed, data = arrival(dovecot, send(postfix.port, message(body=GTUBE), "new@example.org"), "new")
    del trained.env["MAILFILTER_ACCOUNT"]
    logged = trained.json("log")
    assert sorted((each["account"], each["via"]) for each in logged) == [
        (name, "milter") for name in ("ann", "bob", "new@example.org")
    ]
    assert (landed, daemon.log.count("decision account=")) == ("Junk", 3)
    assert f"id={logged[-1]['id']}" in fields(data)["X-Mailfilter"]


def test_outbound_mail_gets_no_header_and_tells_whom_a_user_writes_to(rig, trained):
    _, postfix, dovecot = rig(
        "milter",
        main="smtpd_authorized_xclient_hosts = 127.0.0.1\nrelay_domains = example.com\nrelay_transport = discard",
    )
    raw = message("Plan", sender="ann@example.org", to="Robin Okafor <robin@example.com>, bob@example.org")
    with smtplib.SMTP("127.0.0.1", postfix.port, "localhost") as smtp:
        smtp.ehlo()
        assert smtp.docmd("XCLIENT", "LOGIN=ann")[0] == 220
        smtp.ehlo()
        smtp.sendmail("ann@example.org", ["robin@example.com", "bob@example.org", "blind@example.com"], raw)
    assert fields(arrival(dovecot, raw, "bob")[1])["X-Mailfilter"] is None
    for sender in ("robin@example.com", "blind@example.com"):
        assert "you have written to the sender" in trained.json("explain", stdin=message(sender=sender))[0]["signals"]
    assert "known-name" in trained.json("check", stdin=message(sender="Robin Okafor <ceo@example.net>"))[0]["signs"]


def test_behind_rspamd_from_shadow_to_companion(rig, trained, start_rspamd):
    rspamd = start_rspamd(snippet("rspamd-header"))
    milter = free_port()
    ours = snippet("upstream-shadow") + listener("milter", address=f"127.0.0.1:{milter}")
    daemon, postfix, dovecot = rig(
        "milter",
        ours,
        main=f"milter_default_action = accept\nsmtpd_milters = inet:127.0.0.1:{rspamd.port} inet:127.0.0.1:{milter}",
    )
    secret = re.search(r'header = "(.*)"', ours)[1]

    def outcome(raw):
        landed, data = arrival(dovecot, send(postfix.port, raw))
        assert secret.encode() not in data
        return landed, fields(data)["X-Spam"], fields(data)["X-Mailfilter"].partition("; odds")[0]

    def notice(number):
        return message(f"Choir zorblax {number}", "We rehearse on Tuesday, so bring your music.", "alto@choir.example")

    assert outcome(notice(1))[:2] == ("INBOX", "Yes")  # No script here acts on Rspamd's own field.
    assert outcome(arriving("prize")) == ("INBOX", None, "shadow; would-be=spam")
    assert outcome(arriving("order")) == ("INBOX", None, "shadow; would-be=ham")
    [report] = trained.json("shadow")
    assert (report["neither_spam"], [each["junked_by"] for each in report["disagreements"]]) == (
        1,
        ["upstream", "mailfilter"],
    )
    assert "1  Only the other filter calls spam" in trained.text("shadow")
    lessons = [(each["spam"], each["inferred"]) for each in trained.json("log") if each["kind"] == "lesson"]
    assert lessons == [(True, True), (False, True)]  # The spam that Rspamd has missed is not learned as good.

    trained.config.write_text(trained.config.read_text().replace('"shadow"', '"obey"'))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reloaded")
    junked = notice(2)
    assert outcome(junked) == ("Junk", "Yes", "spam")
    trained.run("learn", "--ham", stdin=junked)
    assert outcome(notice(3))[0] == "INBOX"
    rspamd.stop()
    assert outcome(b"X-Spam: No\r\nX-Spam-Status: No, score=-50\r\n" + arriving("prize"))[0] == "Junk"


def test_with_the_packaged_config_rspamds_spam_is_marked_as_before(rig, start_rspamd):
    rspamd, milter = start_rspamd("use = [];"), free_port()
    both = f"smtpd_milters = inet:127.0.0.1:{rspamd.port} inet:127.0.0.1:{milter}"
    _, postfix, dovecot = rig("milter", listener("milter", address=f"127.0.0.1:{milter}"), main=both)
    marks = [
        fields(arrival(dovecot, send(postfix.port, raw))[1]).get_all("X-Spam")
        for raw in (rspamds_spam(), arriving("prize"), arriving("friend"))
    ]
    assert marks == [["Yes"], ["Yes"], None]


def test_the_flag_of_an_rspamd_that_is_set_up_as_mailcows_still_junks(rig, trained, start_rspamd):
    routine = 'routines { spam-header { header = "X-Spam-Flag"; value = "YES"; } }'
    rspamd, milter = start_rspamd(f'use = ["spam-header", "x-rspamd-queue-id"]; {routine}'), free_port()
    both = f"smtpd_milters = inet:127.0.0.1:{rspamd.port} inet:127.0.0.1:{milter}"
    _, postfix, dovecot = rig("milter", listener("milter", address=f"127.0.0.1:{milter}"), main=both)
    for name in ("carl", "ann"):  # Carl has no account.
        raw = send(postfix.port, rspamds_spam(), f"{name}@example.org")
        assert arrival(dovecot, raw, name)[0] == "Junk"
    assert trained.json("log", "-n", 1)[0]["summary"].startswith("Left marked as spam by the other filter")


def flagged_by_a_forwarder(number):
    """Good mail with a flag at the end of its header, where Exim puts one, and Rspamd too."""
    head, _, body = message(f"Lunch {number}", "Shall we meet at noon?").partition(b"\r\n\r\n")
    return HOP + head + b"\r\nX-Spam-Flag: YES\r\n\r\n" + body


def behind(rspamd, rig, home, can_ask_postfix):
    port = free_port()
    chain = f"smtpd_milters = inet:127.0.0.1:{rspamd.port}, {{ inet:127.0.0.1:{port}, default_action=accept }}"
    (home.path / "main.cf").write_text(f"{chain}\n" if can_ask_postfix else "")
    home.env["MAIL_CONFIG"] = str(home.path)
    return rig("milter", listener("milter", address=f"127.0.0.1:{port}"), main=chain)


def landing(postfix, dovecot, network, raw):
    with smtplib.SMTP("127.0.0.1", postfix.port, "localhost", source_address=(f"127.0.{network}.1", 0)) as smtp:
        smtp.sendmail("pat@example.net", "ann@example.org", raw)
    return arrival(dovecot, raw)[0]


def rspamds_spam():
    return message("Choir zorblax", "We rehearse on Tuesday.")


@pytest.mark.parametrize("can_ask_postfix", [True, False])
def test_rspamds_settings_show_at_once_that_a_bare_flag_is_its_own(rig, trained, start_rspamd, can_ask_postfix):
    rspamd = start_rspamd(BARE_FLAG)
    trained.env["MAILFILTER_RSPAMD_FOLDER"] = str(rspamd.folder)
    _, postfix, dovecot = behind(rspamd, rig, trained, can_ask_postfix)
    assert landing(postfix, dovecot, 1, HOP + rspamds_spam()) == "Junk"
    assert landing(postfix, dovecot, 1, flagged_by_a_forwarder(0)) == "INBOX"
    assert "behind_filter" not in trained.text("doctor")


def test_behind_an_unknown_milter_only_direct_mail_keeps_a_bare_flag(rig, trained, start_rspamd):
    daemon, postfix, dovecot = behind(start_rspamd(BARE_FLAG), rig, trained, can_ask_postfix=True)
    assert "Set behind_filter" in trained.text("doctor")
    assert landing(postfix, dovecot, 1, HOP + rspamds_spam()) == "INBOX"
    assert "unproven field=X-Spam-Flag" in daemon.log
    assert [landing(postfix, dovecot, network, rspamds_spam()) for network in (1, 2, 3)] == ["Junk"] * 3
    assert landing(postfix, dovecot, 4, HOP + rspamds_spam()) == "INBOX"  # Senders change nothing for other mail.


def test_senders_alone_cannot_pass_for_a_filter(rig, trained):
    _, postfix, dovecot = rig("milter")
    for network in (1, 2, 3):
        assert landing(postfix, dovecot, network, flagged_by_a_forwarder(network).removeprefix(HOP)) == "INBOX"
    assert landing(postfix, dovecot, 4, flagged_by_a_forwarder(4)) == "INBOX"


def test_a_forwarders_flag_hides_nothing_behind_a_milter_that_writes_none(rig, trained, start_rspamd):
    _, postfix, dovecot = behind(start_rspamd('use = ["x-rspamd-queue-id", "x-spamd-result"];'), rig, trained, True)
    landed = [arrival(dovecot, send(postfix.port, flagged_by_a_forwarder(number))) for number in range(4)]
    assert [folder for folder, _ in landed] == ["INBOX"] * 4
    assert fields(landed[0][1])["X-Rspamd-Queue-Id"]


def test_the_milter_judges_an_alias_for_the_mailbox_that_postfix_has_for_it(rig, trained):
    (table := trained.path / "virtual").write_text(
        "sales@example.org desk@example.org\ndesk@example.org ann@example.org\n"
    )
    trained.env["MAIL_CONFIG"] = str(trained.path / "postfix")  # That is where postmap finds main.cf.
    config = f'[mail]\nalias_maps = ["texthash:{table}"]\n'
    _, postfix, dovecot = rig("milter", config, main=f"virtual_alias_maps = texthash:{table}")
    assert arrival(dovecot, send(postfix.port, arriving("order"), "Sales@example.org"))[0] == "Receipts"


def test_no_extra_recipient_gets_spam_past_the_milter_and_the_log_says_what_each_got(rig, trained):
    _, postfix, dovecot = rig(
        "milter",
        'domains = ["example.org"]\n[spam]\nstarter = false\n',
        main="relay_domains = example.com\nrelay_transport = discard",
    )
    del trained.env["MAILFILTER_ACCOUNT"]

    def outcome(raw, other, sender="pat@example.net"):
        with smtplib.SMTP("127.0.0.1", postfix.port, "localhost") as smtp:
            smtp.sendmail(sender, ["ann@example.org", other], raw)
        logged = trained.json("log", fields(raw)["Message-ID"])
        return arrival(dovecot, raw)[0], sorted(each["summary"].partition(":")[0] for each in logged)

    assert outcome(arriving("prize"), "postmaster@example.org") == ("Junk", ["Marked as spam"] * 2)
    assert outcome(arriving("prize"), "bob@example.org") == (
        "INBOX",
        ["Left in the inbox", "Left in the inbox, since it could not be junked"],
    )
    through_a_gateway = b"Received: from a (a [198.51.100.1]) by gateway\r\n" + arriving("prize")
    assert outcome(through_a_gateway, "postmaster@example.com", "x@example.org")[0] == "Junk"
