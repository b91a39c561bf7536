"""Today's usual frauds, in a mailbox that knows the real sender, and the good mail that looks like them."""

import base64
import gzip
import io
import lzma
import math
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.config.schema import Account, Config, Mail, Spam, Upstream
from mailfilter.ledger import transfer
from mailfilter.message.reader import read
from mailfilter.reports.explaining import explain
from mailfilter.service import correspondents, delivery, forgetting, scanning, self_teaching
from mailfilter.service.examining import examined_for
from mailfilter.service.service import Service
from mailfilter.service.teaching import learn, lesson_on
from mailfilter.values import Labels
from tests.support.mail import arriving, message
from tests.support.memory import trained_ledger

BOSS = "Morgan Whitfield <morgan@harborworks.example>"
NOTE = "Could you look at the release notes before our meeting on Thursday? I have changed the second section."
INVOICE = """Dear customer, please find attached invoice 2291 for the payment of your account. The amount of $480.00 is
due within 30 days by bank transfer. If you have any questions, please do not hesitate to contact us. Kind regards"""


def checked(domain, result="pass"):
    results = f"spf={result} smtp.mailfrom={domain}; dmarc={result} header.from={domain}"
    return f"Authentication-Results: mx.example.org; {results}\n"


def mail(sender=BOSS, subject="Release notes", body=NOTE, result="pass", extra=""):
    return message(subject, body, sender, extra=checked(sender.rstrip(">").rpartition("@")[2], result) + extra)


def carrying(name, content, sender="Sam Reed <sam@stranger.example>", body=NOTE, kind="application/octet-stream"):
    part = f'--b\nContent-Type: {kind}\nContent-Disposition: attachment; filename="{name}"\n'
    part += f"Content-Transfer-Encoding: base64\n\n{base64.encodebytes(content).decode()}--b--"
    return mail(sender, body=f"--b\n\n{body}\n{part}", extra="Content-Type: multipart/mixed; boundary=b\n")


def page(disposition):
    fields = f"Content-Type: text/html\nContent-Disposition: {disposition}; filename=news.htm\n"
    return mail("Sam Reed <sam@stranger.example>", body=f"<form action=x>{NOTE}</form>", extra=fields)


def zipped(*names, content="x"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def new_service(**settings):
    mode = settings.get("upstream", Upstream()).mode
    accounts = {"ann": Account(addresses=("ann@example.org",), upstream=mode)} | settings.pop("accounts", {})
    service = Service.in_memory(Config(mail=Mail(authserv_ids=("mx.example.org",)), accounts=accounts, **settings))
    transfer.copy_ledger(trained_ledger(), service.shared.database)
    return service


@pytest.fixture
def ann():
    account = new_service().account("ann")
    for _ in range(3):
        learn(account, read(mail()), Labels(False))
    correspondents.note_sent(account, [read(OWN_MAIL)])
    return account


OWN_MAIL = message("Plans", sender="ann@example.org", to="Lena Ortiz <lena.ortiz@gmail.com>")
FRAUDS = [
    ("forged-sender", mail(result="fail")),
    ("forged-sender", mail("lena.ortiz@gmail.com", result="fail")),
    ("forged-sender", mail("ann@example.org", result="fail")),
    ("unconfirmed-sender", mail(result="none")),
    ("known-name", mail('"Whitfield, Morgan (CEO)" <office4411@gmail.com>')),
    ("known-name", mail('"Morgan Whitfield, Director" <office4411@gmail.com>')),
    ("known-name", mail("Morgan Whitfield via Mobile <office4411@gmail.com>")),
    ("unconfirmed-sender", mail("lena.ortiz@gmail.com", result="none")),
    ("look-alike", mail("morgan@harborworks-inc.example")),
    (
        "reply-to",
        mail("hr@stranger.example", extra="Reply-To: hr1@outlook.com\nList-Unsubscribe: <mailto:a@b.example>\n"),
    ),
    ("known-name", mail("Lena Ortiz <lena.ortiz2@gmail.com>")),
    ("known-name", mail('"morgan@harborworks.example" <a@stranger.example>')),
    ("look-alike", mail("morgan@harborvvorks.example")),
    ("look-alike", mail("morgan@habrorworks.example")),
    ("look-alike", mail("morgan@h\u0430rborworks.example")),
    ("look-alike", mail("it@examp1e.org")),
    ("look-alike", mail("it@example-helpdesk.com")),
    ("look-alike", mail("it@example.org.mailhost.example")),
    ("own-domain", mail("payroll@example.org", result="none")),
    ("reply-to", mail(extra="Reply-To: morgan.w@gmail.com\n")),
    ("false-reply", mail("sam@stranger.example", "RE: Release notes")),
    ("false-reply", mail("sam@stranger.example", "Re: Plans", extra="In-Reply-To: <made-up@example.org>\n")),
    ("no-text", carrying("scan.pdf", b"%PDF", body="")),
    ("no-text", carrying("a.png", b"PNG", body="Thanks", kind="image/png")),
    ("double-extension", carrying("notes.pdf  .exe.", b"x")),
    ("double-extension", carrying("notes\u202efdp.scr", b"x")),
    ("program", carrying("notes.zip", zipped(*(f"{number}.txt" for number in range(50)), "a/run.js"), BOSS)),
    ("program", carrying("notes.dat", b"MZ\x90\0")),
    ("active-page", page("attachment")),
    ("active-page", carrying("notes.HTM", b"<FORM action=x><input type=password>")),
]
HARMLESS = [
    mail(),
    mail("Morgan Whitfield <m.whitfield@mail.harborworks.example>"),
    mail("Sam Reed <sam@stranger.example>"),
    mail("sam@stranger.example", extra="Reply-To: desk@help.stranger.example\n"),
    mail("payroll@example.org"),
    mail("pat@example.net"),
    mail("Morgan Whitfield <notifications@github.com>"),
    message("Release notes", NOTE, "payroll@example.org"),
    mail(subject="Re: Release notes"),
    mail(result="temperror"),
    carrying("photo.jpg", b"x", BOSS, "", "image/jpeg"),
    carrying("notes.v2.docx", zipped("word/a.js")),
    carrying("report.html", b"<table>"),
    page("inline"),
]


def decide(account, raw):
    return scanning.judge(account, examined_for(account, raw, read(raw))).decision


def test_each_fraud_is_at_least_unsure_with_its_reason_and_a_forged_sender_is_junked(ann):
    for number, (sign, raw) in enumerate(FRAUDS):
        decision = decide(ann, raw)
        assert sign in decision.signs, number
        assert decision.verdict == "spam" or sign != "forged-sender", number


def test_a_programs_or_a_pages_danger_is_seen_inside_any_archive(ann):
    script = b"<html><script>go()</script><form action=x>"
    packed = {
        "program": [("notes.exe.gz", gzip.compress(b"MZ")), ("notes.exe.xz", lzma.compress(b"MZ"))],
        "active-page": [("notes.html.gz", gzip.compress(script)), ("notes.zip", zipped("a.html", content=script))],
    }
    for sign, files in packed.items():
        assert [sign in decide(ann, carrying(*file)).signs for file in files] == [True, True]


@pytest.mark.parametrize(("junked", "is_unwanted"), [("pass", True), ("fail", False)])
def test_junking_a_forgery_is_not_held_against_the_real_sender(ann, junked, is_unwanted):
    earlier, real = mail("kim@far.example", "Draft", result=junked), mail("kim@far.example")
    learn(ann, read(earlier), Labels(True))
    assert scanning.judge(ann, read(real)).judgement.odds.facts.is_unwanted == is_unwanted


def test_todays_frauds_have_their_signs_and_the_real_thing_has_none(ann):
    def signs(sender, body, subject="Notice"):
        return set(decide(ann, mail(sender, subject, body)).signs) - {"first-time"}

    sign_in = "Please verify your account within a day. Sign in to keep it: https://{}"
    assert "brand-name" in signs("PayPal Support <help@stranger.example>", NOTE)
    assert "brand-name" in signs("三 井 住 友カード <a@stranger.example>", NOTE)
    robot, confirm = "自動メール通知 <a@stranger.example>", f"{NOTE} ご利用確認はこちら https://{{}}/x"
    assert "brand-name" in signs(robot, confirm.format("stranger.example"), "【イオンカード】ご利用のお知らせ")
    assert "brand-name" not in signs(robot, confirm.format("pay.amazon.co.jp"), "【Amazon Pay】ご確認")
    assert not signs(robot, f"{NOTE} お支払い方法: カード https://kuronekoyamato.co.jp/", "【ヤマト運輸】発送")
    assert not signs("三井住友カード <statement@vpass.ne.jp>", confirm.format("www.smbc-card.com"))
    assert not signs("山田商店 <a@stranger.example>", NOTE, "【楽天】ご注文の確認")
    assert "foreign-link" in signs("Accounts <a@stranger.example>", sign_in.format("elsewhere.example/x"))
    assert "address-in-link" in signs("a@stranger.example", sign_in.format("elsewhere.example/#ann@example.org"))
    assert "mail-host" in signs("example.org Mail Admin <a@stranger.example>", sign_in.format("elsewhere.example/x"))
    assert not signs("PayPal <service@paypal.com>", sign_in.format("www.paypal.com/x"))
    assert "foreign-link" in signs("PayPal <service@paypal.com>", sign_in.format("paypal.com.elsewhere.example/x"))


@pytest.mark.parametrize(
    ("sender", "what", "is_a_sign"),
    [
        ("AT&T <bill@att.example>", "your line", False),
        ("Stadtwerke Ulm <rechnung@swu.example>", "your gas", False),
        ("Norton Family Dental <desk@nortondental.example>", "your visit to Norton Family Dental", False),
        ("Fixit <shop@fixit.example>", "an iPhone screen, by PayPal", False),
        ("Fixit <shop@fixit.example>", "Norton 360", True),
        ("Fixit <fixit22@gmail.com>", "a screen", True),
    ],
)
def test_a_firms_own_bill_may_give_only_a_number(ann, sender, what, is_a_sign):
    bill = f"We have charged you $240 for {what}. To dispute this, call technical support on 800-555-0142."
    assert ("call-back" in decide(ann, mail(sender, "Your bill", bill)).signs) == is_a_sign


@pytest.mark.parametrize(("name", "is_a_sign"), [("PayPal", True), ("Kim Lee", False)])
def test_through_a_list_only_a_brand_is_held_to_its_own_links(ann, name, is_a_sign):
    of_the_list = "List-Id: <a.lists.example>\nList-Post: <mailto:a@lists.example>\nReturn-Path: <a-b@lists.example>\n"
    text = "Please sign in to see it before the end of the week: https://elsewhere.example/x"
    raw = message("Notes", text, f"{name} <kim@paypal.com>", "a@lists.example", extra=of_the_list)
    assert ("foreign-link" in decide(ann, raw).signs) == is_a_sign


def test_a_wrapper_from_a_stranger_is_judged_as_it_is(ann):
    prize, hop = read(arriving("prize")), "Received: from a (a [198.51.100.1]) by mx.example.org\n"
    original = f"--b\nContent-Type: message/rfc822; x-spam-type=original\n\n{arriving('friend').decode()}\n--b--"
    extra = f"{hop}X-Spam-Flag: YES\nContent-Type: multipart/mixed; boundary=b\n"
    raw = message(prize.subject, f"--b\n\n{prize.text}\n{original}", "a@stranger.example", extra=extra)
    assert decide(ann, raw).verdict == "spam"


def test_good_mail_that_resembles_them_is_ham(ann):
    assert [decide(ann, raw).verdict for raw in HARMLESS] == ["ham"] * len(HARMLESS)


def test_the_explanation_adds_up_and_dmarc_has_a_weight_of_its_own(ann):
    why = explain(ann, read(mail(result="fail")))
    assert why.prior + sum(push.log_odds for push in why.pushes) == pytest.approx(why.decision.log_odds, abs=1e-3)
    assert next(push.log_odds for push in why.pushes if push.id == "dmarc-fail") > 1
    assert "forges the address" in why.summary


def test_trusted_mail_is_not_junked_whatever_it_says(ann):
    prize = read(arriving("prize"))
    answer = f"In-Reply-To: {read(OWN_MAIL).message_id}\n"
    as_spam = [
        mail("sam@stranger.example", prize.subject, prize.text * 3),
        mail(BOSS, prize.subject, prize.text * 3),
        mail("lena.ortiz@gmail.com", prize.subject, prize.text * 3),
        mail("sam@stranger.example", prize.subject, prize.text * 3, "none", answer),
    ]
    assert [decide(ann, raw).verdict == "spam" for raw in as_spam] == [True, False, False, False]


def test_with_no_lesson_an_authenticated_invoice_is_not_junked():
    account = new_service().account("ann")
    transfer.erase(account.tables.database, "ann")
    assert (
        decide(account, carrying("2291.pdf", b"%PDF", "Accounts <accounts@printers.example>", INVOICE)).verdict
        != "spam"
    )


@pytest.mark.parametrize(("result", "is_a_sign"), [("pass", False), ("fail", True)])
def test_an_invoicing_service_may_have_replies_go_to_its_customer(ann, result, is_a_sign):
    raw = mail("Printers <bills@post.xero.com>", "Invoice", INVOICE, result, "Reply-To: pat@printers.example\n")
    assert ("reply-to" in decide(ann, raw).signs) == is_a_sign


def test_one_rescue_excuses_a_senders_habit_and_forgetting_it_restores_the_odds(ann):
    for habit in ({"result": "fail"}, {"extra": "Reply-To: morgan.w@gmail.com\n"}):
        probe, rescued = mail(**habit), read(mail(**habit))
        before = decide(ann, probe)
        learn(ann, rescued, Labels(False))
        assert decide(ann, probe).verdict == "ham"
        assert decide(ann, mail("lena.ortiz@gmail.com", **habit)).verdict != "ham"
        forgetting.forget(ann, [rescued.identity])
        assert decide(ann, probe) == before


def test_lessons_outweigh_a_sign_that_good_mail_keeps_having(ann):
    def weight():
        pushes = explain(ann, read(mail("sam@stranger.example", "Re: Release notes"))).pushes
        return next(push.log_odds for push in pushes if push.id == "false-reply")

    before = weight()
    for number in range(8):
        learn(ann, read(mail(f"a@firm{number}{number}{number}.example", "Re: Bill", INVOICE)), Labels(False))
    assert weight() < before
    assert decide(ann, mail("sam@stranger.example", "Re: Release notes")).verdict == "ham"


@given(st.binary(max_size=200), st.text(max_size=30), st.text("abrn0.-@x", max_size=20))
def test_any_archive_name_and_sender_can_be_judged(junk, name, address):
    raw = carrying("a.zip", b"PK\3\4" + junk + zipped("b.exe")[:40], f"{name!r} <a@xn--{address}>")
    assert "program" in read(raw).dangers or not read(raw).attachments
    assert math.isfinite(decide(_UNTAUGHT, raw).log_odds)


_UNTAUGHT = Service.in_memory(Config(domains=("example.org",))).account("kim@example.org")


def test_an_account_of_a_domain_knows_its_own_address():
    why = explain(_UNTAUGHT, read(message(to="Kim+shop@example.org")))
    assert "sent to this person" in why.signals


@pytest.mark.parametrize(
    ("mode", "expected"), [("off", "ham"), ("weigh", "unsure"), ("obey", "spam"), ("shadow", "ham")]
)
def test_another_filters_verdict_counts_only_above_our_own_received(mode, expected):
    ann = new_service(upstream=Upstream(mode=mode)).account("ann")
    verdict, hop = b"X-Spam-Status: Yes, score=8.1\r\n", b"Received: from a (a [198.51.100.1]) by mx.example.org\r\n"
    raw = arriving("order")
    assert (decide(ann, verdict + hop + raw).verdict, decide(ann, hop + verdict + hop + raw).verdict) == (
        expected,
        "ham",
    )


def test_shadow_mode_learns_no_fraud_as_good_and_a_rescue_in_it_outlasts_the_switch():
    service = new_service(upstream=Upstream(mode="shadow"))
    ann, hop = service.account("ann"), "Received: from a (a [198.51.100.1]) by mx.example.org\n"
    learn(ann, read(mail()), Labels(False))
    missed = mail("morgan@harborvvorks.example", extra=f"X-Spam-Status: No, score=-1\n{hop}")
    delivery.record_tagged([scanning.scan(ann, examined_for(ann, missed, read(missed))).decided], "lmtp")
    assert lesson_on(ann, read(missed).identity) is None

    flagged, later = (mail("alto@choir.example", extra=f"X-Spam-Status: Yes, score=7\n{hop}") for _ in range(2))
    delivery.record_tagged([scanning.scan(ann, examined_for(ann, flagged, read(flagged))).decided], "lmtp")
    learn(ann, read(flagged), Labels(False))
    service.setup = new_service(upstream=Upstream(mode="obey")).setup
    assert [decide(ann, raw).verdict for raw in (later, later.replace(b"choir", b"band"))] == ["ham", "spam"]


def test_one_user_counts_for_little_and_three_for_much():
    service = new_service(spam=Spam(share_lessons=True))

    def notice():
        return read(message("Printer notice", "The printer on the third floor is out of toner.", "it@firm.example"))

    reader, probe = service.account("reader"), notice()

    def gain():
        return math.exp(scanning.judge(reader, probe).decision.log_odds - before)

    before = scanning.judge(reader, probe).decision.log_odds
    for _ in range(10):
        learn(service.account("one"), notice(), Labels(True))
    assert gain() == pytest.approx(3)
    learn(service.account("two"), same := notice(), Labels(True))
    assert (gain(), lesson_on(reader.site, same.identity)) == (pytest.approx(30), None)
    learn(service.account("three"), same, Labels(True))
    assert (gain() > 900, lesson_on(reader.site, same.identity)) == (True, Labels(True))
    forgetting.forget(service.account("three"), [same.identity])
    assert (gain(), lesson_on(reader.site, same.identity)) == (pytest.approx(30), None)


def test_a_trap_teaches_the_site_but_not_with_a_colleagues_slip():
    trap = new_service(accounts={"trap": Account(addresses=("old@example.org",), trap=True)}).account("trap")
    scans = [scanning.scan(trap, read(message(sender=sender))) for sender in ("a@stranger.example", "ann@example.org")]
    for scan in scans:
        self_teaching.follow_up(scan)
    assert [lesson_on(trap.site, scan.extract.identity) for scan in scans] == [Labels(True, inferred=True), None]
    assert {scan.decision.verdict for scan in scans} == {"spam"}


def test_rules_on_the_envelope_the_client_attachments_and_plain_lists(home, open_account):
    (home.path / "block.txt").write_bytes(
        b"\xef\xbb\xbf# old list\r\n"
        b"blacklist_from *@Pest.example, one@two.example\r\n\r\n.worse.example\r\n203.0.113.0/24\r\n"
    )
    (home.path / "rules.toml").write_text("""
        block = [{ sender_file = "block.txt" }, { mail_from = "@bulk.example" }, { attachment = '\\.docm$' }]
        allow = [{ client = "192.0.2.0/24" }]
    """)
    ann = open_account(config="")

    def hop(address):
        return f"Received: from a (a [{address}]) by mx\n"

    cases = [
        (message(sender="x@mail.pest.example"), "block[1]"),
        (message(sender="One@two.example"), "block[1]"),
        (message(sender="other@two.example"), None),
        (message(extra=hop("203.0.113.7")), "block[1]"),
        (message(extra="Return-Path: <b@bulk.example>\n"), "block[2]"),
        (carrying("a.zip", zipped("Form.docm")), "block[3]"),
        (message(sender="x@worse.example", extra=hop("192.0.2.1")), "allow[1]"),
        (message(extra=hop("198.51.100.1") + hop("192.0.2.1")), None),
    ]
    assert [decide(ann, raw).rule for raw, _ in cases] == [rule and f"rules.toml: {rule}" for _, rule in cases]
    (home.path / "block.txt").write_text("a@b.example\nspam*@c.example\n")
    assert "block.txt, line 2" in home.text("check", stdin=message(), status=78)
