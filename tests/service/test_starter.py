"""The starter spam model, and what holds the odds back where the lessons know too little."""

import itertools
import math

import numpy as np
import pytest
from msgspec.structs import replace

from mailfilter.classify.model_spec import VERSION
from mailfilter.classify.spam.starter import Starter
from mailfilter.config.schema import Account, Config, Spam
from mailfilter.features.authored import authored_features
from mailfilter.features.sign import Sign
from mailfilter.message.reader import read
from mailfilter.models.setup import STARTER_PATH, shipped_starter
from mailfilter.reports.explaining import explain
from mailfilter.service import forgetting, training
from mailfilter.service.scanning import judge
from mailfilter.service.service import Service
from mailfilter.service.teaching import learn
from mailfilter.values import Labels
from starter.build import Example, build
from tests.support.mail import SAMPLE, arriving, body_of, message

FRAUD = body_of((SAMPLE / ".day-one/5-fraud.eml").read_bytes()).decode()
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
LEAVE = "List-Unsubscribe: <https://shop.example/leave>\n"


def untaught(**spam):
    return Service.in_memory(Config(spam=Spam(**spam))).account()


def trained():
    account = untaught()
    training.train(account, [str(SAMPLE)])
    return account


def decide(account, *arguments, **fields):
    return judge(account, read(message(*arguments, **fields))).decision


def test_the_starter_is_small_and_built_with_todays_features():
    assert shipped_starter().features_version == VERSION, "run python -m starter.build"
    assert STARTER_PATH.stat().st_size < 3_000_000


def test_a_strangers_formal_letter_is_not_junked_on_the_first_day():
    letter = (
        "Dear Sir, I am a graduate of the national university and I am writing to ask about a position in your firm."
        " Kindly find my resume and my contact details below. I would be very grateful for your assistance, and I hope"
        " to hear from you soon. Thank you for your time and consideration. Yours sincerely, Adaeze Obi"
    )
    assert decide(untaught(), "My resume", letter).verdict != "spam"


def test_an_order_with_a_link_is_no_call_back_fraud_where_the_users_address_is_not_known():
    order = "Your card has been charged $40. If you did not authorize this order, call 1-800-555-0142 to cancel."
    found = [
        judge(untaught(), read(message("Your order", order + link))).judgement.odds.signs
        for link in ("", " See https://shop.example/orders")
    ]
    assert [Sign.CALL_BACK in signs for signs in found] == [True, False]


@pytest.mark.parametrize(
    ("sender", "bought", "is_suspect"),
    [
        ("Elm Road Dental <office@elmroaddental.example>", "a check-up", False),
        ("Elm Road Dental <office@erd.example>", "a check-up", False),
        ("Accounts <office@elm-road.example>", "a check-up at Elm Road", False),
        ("Elm Road Dental <elmroad5512@gmail.com>", "a check-up", True),
        ("Order Desk <kv55@inboxes.example>", "a laptop", True),
        ("Safeguard <billing@safeguard.example>", "three years of antivirus", True),
    ],
)
def test_a_firms_own_receipt_may_give_only_a_phone_number(sender, bought, is_suspect):
    text = f"Your card has been charged $90 for {bought}. If you do not recognise this, call 1-800-555-0142."
    raw = f"From: {sender}\nTo: ann@example.org\nSubject: Your receipt\n\n{text}\n"
    assert (Sign.CALL_BACK in judge(untaught(), read(raw.encode())).judgement.odds.signs) is is_suspect


@pytest.mark.parametrize(("name", "is_posing"), [("example.org Support", True), ("Mail Upgrade", False)])
def test_a_stranger_with_our_domains_name_poses_as_our_host_though_it_links_to_itself(name, is_posing):
    account = Service.in_memory(Config(accounts={"ann": Account(addresses=("ann@example.org",))})).account("ann")
    text = "Your password expires today. Sign in or your mailbox will be suspended: https://login.upgrade.example/"
    raw = f"From: {name} <admin@upgrade.example>\nTo: ann@example.org\nSubject: Password expires today\n\n{text}\n"
    assert (Sign.MAIL_HOST in judge(account, read(raw.encode())).judgement.odds.signs) is is_posing


def test_the_build_repeats_itself_and_keeps_nothing_of_a_single_message():
    def example(number, spam, text):
        ids = authored_features(read(message("News", f"{text} {'xyz'[number % 3] * (number + 3)}"))).ids
        return Example("recent/nvdimm", "", spam, 10, ids)

    examples = [example(n, n % 2 == 0, "cheap pills" if n % 2 == 0 else "choir rehearsal") for n in range(10)]
    first, second = build(examples), build(examples)
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert len(first["ids"]) == 6  # four words, and the subject in two places
    pills, choir = (Starter(first).terms(authored_features(read(message(body=word))))[1] for word in ("pills", "choir"))
    assert pills.sum() > 0 > choir.sum()


def test_with_no_lesson_plain_spam_is_junked_unless_the_starter_is_off():
    assert decide(untaught(), "Proposal", FRAUD).verdict == "spam"
    assert judge(untaught(starter=False), read(arriving("prize"))).decision.verdict == "unsure"
    assert decide(untaught(starter=False, odds=2), body=body_of(arriving("prize")).decode()).verdict == "unsure"


def test_the_starter_says_nothing_in_a_language_that_it_does_not_know():
    body = "ძვირფასო მეგობარო, ჩემმა გარდაცვლილმა კლიენტმა მილიონობით დოლარი დატოვა, გთხოვთ სასწრაფოდ მიპასუხოთ."
    assert judge(untaught(), read(message("საქმე", body))).judgement.odds.by_starter == 0


GOOD_LETTERS = [
    "Здравствуйте! Вы писали по поводу квартиры на улице Лесной. Она ещё свободна, и её можно посмотреть в субботу"
    " после обеда. Напишите, пожалуйста, удобно ли вам это время, и я пришлю точный адрес. С уважением, Ольга",
    "はじめまして。先日の求人にご応募いただきありがとうございます。来週の火曜日か水曜日に面接を"
    "お願いしたいのですが、ご都合はいかがでしょうか。履歴書をお持ちください。どうぞよろしくお願いいたします。",
    "老师您好。我读了您关于河流泥沙的论文。我的毕业论文也研究这个题目。不知道能否向您请教第三节的实验方法。"
    "如果您下周有时间。我想和您通一次电话。谢谢您。",
    "გამარჯობა, თქვენი განაცხადი მივიღეთ და გვსურს, მომავალ კვირას გასაუბრებაზე მოგიწვიოთ. გთხოვთ, მოგვწეროთ,"
    " რომელი დღე იქნება თქვენთვის მოსახერხებელი. პატივისცემით, ნინო",
]
INVOICES_FOR_SALE = (
    "本公司有各行业增值税发票可以代开。价格优惠。验证后付款。需要请加微信联系李经理。长期有效。欢迎咨询。"
)


def test_in_a_script_that_the_user_never_gets_the_words_decide():
    account = untaught()
    for number, words in enumerate(itertools.combinations(["budget", "lunch", "agenda", "report", "train"] * 3, 3)):
        learn(account, read(message(f"Note {number}", f"Here is the {' and the '.join(words)}.")), Labels(False))
    *letters, spam = (decide(account, text[:9], text, "li@far.example") for text in [*GOOD_LETTERS, INVOICES_FOR_SALE])
    assert all("strange-script" in letter.signs for letter in letters)
    assert [letter.verdict for letter in letters] == ["unsure"] * len(GOOD_LETTERS)
    assert spam.verdict == "spam"
    assert "“微信”" in repr(explain(account, read(message("代开", INVOICES_FOR_SALE, "li@far.example"))))


def test_a_real_card_issuers_request_in_japanese_is_not_junked_for_its_words():
    request = (
        "いつもご利用ありがとうございます。ご本人様のお取引か確認できないご利用があり、カードの一部機能を制限しました。"
        "会員サイトへアクセスし、ご利用確認をお願いいたします。 https://www.hinata-card.example/"
    )
    assert decide(untaught(), "ご利用確認のお願い", request, "info@hinata-card.example").verdict != "spam"


def test_made_up_filler_does_not_silence_the_starter():
    filler = " ".join("".join(letters) for letters in itertools.product("qxzjv", repeat=5))[:8000]
    assert decide(untaught(), "Proposal", f"{FRAUD} {filler}").verdict == "spam"


def test_a_script_that_the_user_never_gets_is_evidence():
    account, russian = trained(), "Дорогой друг, пожалуйста ответьте мне срочно."
    assert "strange-script" in decide(account, "Дело", russian, "a@stranger.example").signs
    learn(account, read(message("Привет", "Как дела у тебя?", "olga@friend.example")), Labels(False))
    assert "strange-script" not in decide(account, "Дело", russian, "a@stranger.example").signs


def test_the_starter_sees_only_what_the_author_wrote():
    footer = "_" * 47 + "\ntalk mailing list\ntalk@lists.example\nhttps://lists.example/mailman/listinfo/talk"
    carried = message("[talk] Proposal", f"{FRAUD}\n{footer}", to="talk@lists.example", extra="Received: from a\n")
    plain = read(message("Proposal", FRAUD))
    with_a_pdf = replace(plain, attachments=(("application/pdf", "a.pdf"),))
    scores = {shipped_starter().opinion(authored_features(extract)) for extract in (plain, read(carried), with_a_pdf)}
    assert len(scores) == 1


def test_one_rescue_stops_the_starter_from_junking_that_sender():
    account = untaught()
    learn(account, read(message("Proposal", FRAUD)), Labels(False))
    assert decide(account, "Another proposal", FRAUD).verdict != "spam"
    assert decide(account, "Proposal", FRAUD, sender="other@example.com").verdict == "spam"


def test_the_starter_is_explained():
    shares = []
    for account in (untaught(), trained()):
        why = explain(account, read(message("Proposal", FRAUD)))
        assert why.prior + sum(push.log_odds for push in why.pushes) == pytest.approx(why.decision.log_odds, abs=1e-3)
        shares.append(next(push.log_odds for push in why.pushes if (push.kind, push.text) == ("starter: word", "fund")))
    assert min(shares) > 0


def test_gtube_is_always_spam(open_account, home):
    (home.path / "rules.toml").write_text('allow = [{ sender = "pat@example.net", unauthenticated = true }]')
    decision = decide(open_account(config="[spam]\nstarter = false"), body=f"A test.\n\n{GTUBE}")
    assert (decision.verdict, decision.rule) == ("spam", "GTUBE")


def test_a_kind_of_mail_that_was_never_taught_as_ham_is_doubted():
    account = untaught(starter=False)
    for number in range(60):
        learn(
            account,
            read(message("Patch", f"The driver leaks in path {number}.", f"dev{number}@a.example")),
            Labels(False),
        )
        learn(
            account,
            read(message("Shoes", f"Buy our shoes today, offer {number}.", f"s{number}@b.example")),
            Labels(True),
        )
    shoes = {"subject": "Shoes", "body": "Buy our shoes today.", "sender": "s@b.example"}
    as_personal, as_newsletter = decide(account, **shoes), decide(account, **shoes, extra=LEAVE)
    assert as_personal.verdict == "spam"
    assert as_newsletter.log_odds < as_personal.log_odds - 1
    strange = "".join(f"X-Route-{'abcdefgh'[n]}: {'qwzjkvpy'[n]}{n * 7919} via relay{n}\n" for n in range(8))
    assert decide(account, **shoes, extra=strange).log_odds < as_personal.log_odds - 1


def test_two_spam_through_a_list_do_not_junk_its_good_mail():
    account = untaught(starter=False)
    of_the_list = "List-Id: <kernel.lists.example>\nList-Post: <mailto:kernel@lists.example>\nX-Relay: lists.example\n"
    footer = "Kernel hackers' list. To leave it, write to kernel-leave at lists dot example. " * 2
    for number in range(40):
        learn(account, read(arriving("friend")), Labels(False))
        if number % 20 == 10:
            learn(account, read(message("Pills", f"Cheap. {footer}", "x@y.example", extra=of_the_list)), Labels(True))
    why = explain(account, read(message("Oops", f"It crashes. {footer}", "z@w.example", extra=of_the_list)))
    assert why.decision.verdict != "spam"


@pytest.mark.parametrize(
    ("lessons", "is_unwanted"),
    [([Labels(True)], True), ([Labels(True, inferred=True)], False), ([Labels(False), Labels(True)], False)],
)
def test_the_starter_does_not_speak_for_a_sender_whom_the_user_has_only_junked(lessons, is_unwanted):
    account, text = trained(), "Thanks for the minutes of our meeting. I have attached the draft for your comments."
    for number, labels in enumerate(lessons):
        learn(account, read(message(f"Draft {number}", text, "kim@far.example")), labels)
    odds = judge(account, read(message("Another draft", text, "kim@far.example"))).judgement.odds
    assert (odds.facts.starter.score < 0, odds.by_starter == 0) == (True, is_unwanted)


def test_one_spam_through_a_contact_form_does_not_junk_the_next_customer():
    def by_the_form(text):
        return read(message("New message from your website", f"Message: {text}", "Contact <form@pottery.example>"))

    account = trained()
    learn(account, by_the_form("We get your site to the first page. Cheap backlinks, ask for prices."), Labels(True))
    customer = by_the_form("I saw your blue bowls at the market on Saturday. Could you make six for a wedding in May?")
    assert judge(account, customer).decision.verdict != "spam"


def test_no_single_word_makes_the_starter_junk_a_message():
    asked = "Hi Ann, did we ever pay the invoice from the printers? I cannot find it in the books for last month."
    assert decide(untaught(), "Invoice", asked).log_odds < math.log(10)


def test_junking_a_newsletter_stops_its_sender_and_no_other():
    account = untaught()
    for _ in range(10):
        learn(account, read(arriving("prize")), Labels(True))
        learn(account, read(arriving("friend")), Labels(False))

    def issue(sender, subject="This week in the garden"):
        return read(message(subject, "Garlic goes in now, and dahlias come out.", sender, extra=LEAVE))

    def verdict(*arguments):
        return judge(account, issue(*arguments)).decision.verdict

    other_before = judge(account, issue("post@allotment.example")).decision.log_odds
    junked, verdicts = [issue("notes@garden.example") for _ in range(3)], [verdict("notes@garden.example")]
    for extract in junked:
        learn(account, extract, Labels(True))
        verdicts.append(verdict("notes@garden.example"))
    assert verdicts == ["ham", "ham", "spam", "spam"]
    assert judge(account, issue("post@allotment.example")).decision.log_odds < other_before + 1.5
    assert verdict("notes@garden.example", "Your order has shipped") != "spam"

    learn(account, rescued := issue("notes@garden.example"), Labels(False))
    assert verdict("notes@garden.example") == "ham"
    forgetting.forget(account, [rescued.identity])
    assert verdict("notes@garden.example") == "spam"


def test_a_second_mailbox_and_the_first_share_their_spam_lessons_both_ways():
    off = Spam(starter=False)
    accounts = {
        "home": Account(spam=off),
        "work": Account(spam=off, spam_lessons_from="home"),
        "bob": Account(spam=off),
    }
    service = Service.in_memory(Config(accounts=accounts))
    trained_alone = untaught(starter=False)
    for account in (service.account("home"), trained_alone):
        training.train(account, [str(SAMPLE)])
    assert [judge(service.account(name), read(arriving("phish"))).decision.verdict for name in ("work", "bob")] == [
        "spam",
        "ham",
    ]
    for _ in range(3):
        learn(service.account("work"), read(arriving("choir")), Labels(True))
    again = read(arriving("choir-again"))
    assert judge(service.account("home"), again).decision.log_odds > judge(trained_alone, again).decision.log_odds + 1
    assert judge(service.account("work"), read(arriving("order"))).decision.folder is None
    for other in ("nobody", "work"):
        with pytest.raises(ValueError, match="spam_lessons_from"):
            Config(accounts={"work": Account(spam_lessons_from=other)})


def test_a_lists_habit_is_an_input_of_the_ranker_and_no_rule():
    account = Service.in_memory(Config()).account()

    def post(number, name):
        return read(message("Question", "How?", f"writer{number}@example.net", extra=f"List-Id: <{name}.example>\n"))

    confidences = []
    for number in range(4):
        learn(account, post(number, "stats"), Labels(False, ("First",)))
        learn(account, read(message("Question", "How?")), Labels(False, ("Second",)))
        decision = judge(account, post(99, "stats")).decision
        assert (decision.folder, decision.rule) == ("First", None)
        confidences.append(decision.confidence)
    assert confidences[0] < confidences[-1] < 1
