"""Telling a flag of the site's own filter from one that came with the message."""

import socket

import pytest

from mailfilter.listeners.milter_chain import is_direct
from mailfilter.message.transport.envelope import Envelope
from mailfilter.message.transport.upstream import by_an_earlier_milter, has_a_milters_flag, is_cleared_by_rspamd

FLAG, HOP, AUTHOR = b"x-spam-flag: Yes\n", b"Received: from a by b\n", b"From: a@example.net\n"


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


def hop(address):
    return f"Received: from a.example (a.example [{address}]) by gate.example.org with ESMTP; 1 Jan 2026\n".encode()


@pytest.mark.parametrize(
    ("hops", "client", "expected"),
    [
        ([], "192.0.2.1", True),
        (["192.0.2.1"], "10.0.0.2", True),
        (["127.0.0.1", "192.0.2.1"], "10.0.0.2", True),
        (["192.0.2.1", "198.51.100.1"], "10.0.0.2", False),
        (["192.0.2.1"], "198.51.100.1", False),
        (["192.0.2.1"], "127.0.0.1", False),
    ],
)
def test_mail_is_direct_if_it_has_passed_only_our_own_gateway(hops, client, expected):
    raw = b"".join(map(hop, hops)) + AUTHOR + b"\n"
    assert is_direct(raw, Envelope(client_ip=client), ()) is expected


@pytest.mark.parametrize(
    ("queue_id", "score", "is_cleared", "is_ours"),
    [("4AB", -2, True, False), ("4AB", 5.2, False, True), ("4AB", 9, False, True), ("guessed", -2, False, False)],
)
def test_a_flag_is_foreign_where_our_rspamd_has_found_nothing(queue_id, score, is_cleared, is_ours):
    by_rspamd = f"X-Rspamd-Queue-Id: {queue_id}\nX-Spamd-Result: default: False [{score:.2f} / 15.00]\n"
    raw = AUTHOR + FLAG + by_rspamd.encode() + b"\n"
    assert (is_cleared_by_rspamd(raw, "4AB"), bool(by_an_earlier_milter(raw, "4AB"))) == (is_cleared, is_ours)


@pytest.mark.parametrize(("host", "is_ours"), [("mail.example.org", True), ("mail", True), ("mail.far.example", False)])
def test_another_machine_of_the_same_name_is_not_ours(monkeypatch, host, is_ours):
    monkeypatch.setattr(socket, "gethostname", lambda: "mail.example.org")
    raw = HOP + f"X-Spam-Checker-Version: SpamAssassin 4.0.1 on {host}\n".encode() + FLAG + b"\n"
    assert bool(by_an_earlier_milter(raw, None)) == is_ours
