"""What has to be seen stays in sight, and the rest follows the user's first move."""

import pytest

from mailfilter.config.schema import Account, Config, Folders, Spam
from mailfilter.ledger.move_requests import MoveRequest
from mailfilter.message.reader import read
from mailfilter.reports import digest, explaining, history
from mailfilter.service import forgetting, scanning
from mailfilter.service.teaching import learn
from mailfilter.sync import importing, requests
from mailfilter.values import Labels
from mailfilter.wording import Why
from tests.support.mail import message
from tests.support.memory import FOLDERS, MemoryScene

STARTER = {"newsletter": "News", "receipt": "Receipts", "notification": "Notices"}
SEEN, STAR = "\\Seen", "\\Flagged"
FRIEND = "Tom Reed <tom@gmail.com>"


def new_account(starter=STARTER):
    accounts = {"ann": Account(addresses=("ann@example.org",), folders=Folders(starter=starter))}
    return MemoryScene(Config(accounts=accounts), (*FOLDERS, "Garden"), trained=False).start()


def notice(subject, text):
    return message(subject, text, "no-reply@skylark.example", extra="Auto-Submitted: auto-generated\n")


def cancellation():
    return notice(
        "Your flight is cancelled", "We are sorry: flight 88 tomorrow will not operate. Choose another today."
    )


def summary():
    return notice("Your monthly summary", "Your statement for March is available. No action is needed. Thank you.")


def newsletter(subject, text):
    return message(subject, text, "notes@garden.example", extra="List-Unsubscribe: <https://garden.example/u>\n")


def issues():
    texts = {"Roses in May": "Tips on pruning.", "Compost": "Our guide to the heap.", "New bulbs": "Tulips, 20% off."}
    return [newsletter(*pair) for pair in texts.items()]


def after_a_while(scene):
    scene.settle().clock.advance(61)
    return scene.settle()


def needs_attention(scene, raw):
    return scanning.judge(scene.account, read(raw)).decision.attention


def test_a_real_demand_that_is_worded_like_a_fraud_stays_in_the_inbox():
    scene, text = new_account(), "Ihre Karte wurde abgelehnt. Bitte zahlen Sie heute, sonst wird der Zugang gesperrt."
    demand = scene.arrive(notice("Zahlung fehlgeschlagen", text))
    assert (after_a_while(scene).user.places(demand), needs_attention(scene, demand)) == (["INBOX"], True)


@pytest.mark.parametrize(
    ("subject", "text"),
    [
        ("Ihr Zug fällt aus", "Ihre Fahrt morgen um 7:12 Uhr fällt leider aus. Bitte wählen Sie einen anderen Zug."),
        ("École fermée demain", "En raison de la neige, l'école restera fermée demain. Aucun accueil n'est assuré."),
        ("配達できませんでした", "ご不在のためお荷物を持ち帰りました。保管期限は明日までです。"),
        ("Undeliverable: Minutes of our meeting", "Kim is not known here."),
    ],
)
def test_urgent_mail_is_filed_once_it_has_been_read_and_left_and_never_under_a_star(subject, text):
    scene = new_account()
    urgent, routine = scene.arrive(notice(subject, text)), scene.arrive(summary())
    assert (after_a_while(scene).user.places(urgent), "INBOX" in scene.user.places(routine)) == (["INBOX"], False)
    assert "you should see it first" in history.decision_on(scene.account, read(urgent).identity).summary
    scene.user.flag(urgent, SEEN, STAR)
    assert after_a_while(scene).user.places(urgent) == ["INBOX"]
    scene.user.mailbox.set_flags(*scene.user.select(urgent), [SEEN.lower()])
    assert scene.settle().user.places(urgent) == ["INBOX"]
    assert after_a_while(scene).user.places(urgent) != ["INBOX"]


def test_a_friend_who_has_forwarded_receipts_stays_in_sight():
    scene = new_account()
    asked = scene.arrive(message("Plans", sender="ann@example.org", to=FRIEND), "Sent")
    for number in (1, 2):
        text = f"---------- Forwarded message --------- From: Shop. Order {number}, total 12 EUR."
        scene.move(scene.arrive(message(f"Fwd: Your receipt {number}", text, FRIEND)), "Receipts")
    for raw in (
        message("Locked out, call me", "I left my keys inside.", FRIEND),
        message("Bad news", "Grandma is in hospital.", FRIEND),
        message("Re: Plans", "Yes.", FRIEND, extra=f"In-Reply-To: {read(asked).message_id}\n"),
    ):
        decision = scanning.judge(scene.account, read(raw)).decision
        assert (scene.user.places(scene.arrive(raw)), decision.attention, decision.confidence < 0.9) == (
            ["INBOX"],
            True,
            True,
        )


def test_a_subject_that_is_unlike_its_senders_routine_counts_and_the_terms_add_up():
    scene = new_account()
    for _ in range(4):
        learn(scene.account, read(summary()), Labels(False))
    for raw, is_unusual in ((summary(), False), (notice("About gate B", "See the app."), True)):
        pushes = explaining.explain(scene.account, read(raw)).attention
        assert ("unusual" in {push.id for push in pushes}) == is_unusual
        log_odds = scanning.judge(scene.account, read(raw)).judgement.attention.log_odds
        assert sum(push.log_odds for push in pushes) == pytest.approx(log_odds)


def test_deleting_unread_teaches_that_a_warning_is_none_and_forget_takes_that_back():
    scene = new_account()

    def warning():
        return notice("Reminder", "Your parking permit expires next month. You can renew it in your account.")

    def log_odds(raw):
        return scanning.judge(scene.account, read(raw)).judgement.attention.log_odds

    code = notice("Your verification code is 123456", "It is valid for 10 minutes.")
    before = log_odds(warning()), log_odds(code)
    ignored = [scene.arrive(warning()) for _ in range(3)]
    for raw in (*ignored, scene.arrive(code)):
        scene.move(raw, "Trash")
    assert log_odds(warning()) == pytest.approx(before[0] - 2 * 0.69)
    assert len(forgetting.forget(scene.account, [read(raw).identity for raw in (*ignored, code)])) == 3
    assert (log_odds(warning()), log_odds(code)) == before


def test_a_star_keeps_the_senders_next_message_in_sight():
    scene = new_account()
    first, second, _ = issues()
    assert not needs_attention(scene, second)
    before = scanning.judge(scene.account, read(second)).judgement.attention.log_odds
    scene.user.flag(scene.arrive(first), STAR)
    assert scanning.judge(scene.settle().account, read(second)).judgement.attention.log_odds > before + 2


def test_an_account_learns_weights_of_its_own_from_what_is_answered_and_what_is_ignored():
    scene = new_account()

    def weight_of_a_forward():
        attention = scanning.judge(scene.account, read(message("Fwd: Look"))).judgement.attention
        return next(term for name, term in attention.terms.items() if name.name == "FORWARD")

    shipped = weight_of_a_forward()
    for number in range(6):
        scene.user.flag(scene.arrive(message("Fwd: Yours", sender=f"a{number}@example.net")), SEEN, "\\Answered")
    scene.settle()
    assert weight_of_a_forward() == shipped
    for number in range(6):
        scene.move(scene.arrive(message("Note", sender=f"b{number}@example.net")), "Archive")
    assert weight_of_a_forward() > shipped + 0.2


def test_sort_leaves_what_has_to_be_seen_until_it_is_read():
    scene = new_account()
    scene.user.append(cancellation())
    scene.user.append(cancellation(), flags=[SEEN])
    assert [move.why_not for move in requests.plan_sort(scene.account, scene.mailbox, 10)] == [Why.UNREAD, None]


def test_train_does_not_take_mail_that_we_kept_in_sight_for_the_users_wish():
    scene = new_account()
    raw = scene.arrive(cancellation())
    scene.user.flag(raw, SEEN)
    importing.train_on(scene.account, scene.mailbox, 100)
    assert scene.taught(raw) == "ham"


def test_one_move_takes_the_rest_along_and_undo_and_the_digest_cover_that():
    scene = MemoryScene(folders=(*FOLDERS, "Garden"), trained=False)
    backlog = scene.user.append(newsletter("Old", "Tips."))
    scene.start()
    first, unread, opened = map(scene.arrive, issues())
    starred, placed, read_before = (scene.arrive(newsletter(word, "Tips.")) for word in ("Ivy", "Moss", "Ferns"))
    other = scene.arrive(message("Lunch"))
    scene.user.flag(read_before, SEEN)
    scene.user.flag(starred, STAR)
    scene.move(placed, "Trash")
    scene.user.move(placed, "INBOX")
    after_a_while(scene).user.flag(opened, SEEN)
    forgetting.forget(scene.account, [read(raw).identity for raw in (placed, starred)])
    scene.move(first, "Garden")
    assert [scene.user.places(raw) for raw in (unread, read_before)] == [["Garden"]] * 2
    assert [scene.user.places(raw) for raw in (backlog, opened, starred, placed, other)] == [["INBOX"]] * 5
    assert scene.taught(unread) is None
    scene.clock.advance(1)
    assert {item.subject for item in digest.gather(scene.account).followed} == {"Compost", "Ferns"}
    requests.ask(scene.account, [MoveRequest("undo", read(unread).identity, target="INBOX")])
    assert after_a_while(scene).user.places(opened) == ["Garden"]
    scene.move(scene.arrive(message("Lawns", "Tips.", "notes@garden.example")), "Garden")
    assert scene.user.places(unread) == ["INBOX"]


def test_a_thread_follows_its_first_message_once_it_is_read():
    scene = new_account()
    texts = {"al": "The tiles for the roof arrive on Monday.", "bo": "I will bring the ladder for the roof."}
    first, second = (
        scene.arrive(
            message("Re: Roof repair at Elm Street", text, f"{name}@builders.example", extra="References: <1@x>\n")
        )
        for name, text in texts.items()
    )
    scene.move(first, "Work")
    assert after_a_while(scene).user.places(second) == ["INBOX"]
    scene.user.flag(second, SEEN)
    assert after_a_while(scene).user.places(second) == ["Work"]


def test_junking_one_takes_its_unread_twins(in_memory):
    scene = in_memory().start()
    pitch = "Our team builds apps at low rates, and would love to show our portfolio to your team next week."
    first, twin, opened = (scene.arrive(message("Partnership", pitch, f"x@dev{number}.example")) for number in range(3))
    good = scene.arrive(message("Lunch", "Shall we meet at noon?"))
    assert scene.user.places(twin) == ["INBOX"]
    scene.user.flag(opened, SEEN)
    after_a_while(scene).move(first, "Junk")
    assert [scene.user.places(raw) for raw in (twin, opened, good)] == [["Junk"], ["INBOX"], ["INBOX"]]


def test_a_likely_fraud_gets_a_keyword_and_on_request_a_folder():
    fraud = message("Receipt", "Thank you for using our service today.", "PayPal Support <help@stranger.example>")
    scene = MemoryScene(Config(spam=Spam(fraud_folder="Suspicious")), trained=False).start()
    assert scene.user.places(scene.arrive(fraud)) == ["Suspicious"]
    assert b"$MaybeFraud" in scene.user.contents()[0][3]
    scene.user.flag(fraud, SEEN)
    assert after_a_while(scene).taught(fraud) is None
