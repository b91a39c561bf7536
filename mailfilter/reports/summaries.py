"""Decisions in words for someone who has never run a filter. The log, the console and the digest all use these."""

import math
from collections.abc import Iterator

from mailfilter.features.sign import BY_KEY, Sign
from mailfilter.features.signals import CORRESPONDENT, PHRASE, REPLY_TO_OWN_MAIL
from mailfilter.message.folders import INBOX
from mailfilter.values import Action, Decision, Explanation, Push, confidence_text
from mailfilter.wording import Why, place_name

_ALMOST_CERTAIN = math.log(1000)
_VERY_LIKELY = math.log(100)
_TELLING = 0.25  # log odds; a signal that adds less is not worth a line
_TELLING_WORD = 0.05
_MUCH_ALIKE = 0.2
_WORDS = 5
_SIGNALS = 3
_OF_NO_USE = ("sent at hour", "sender suffix")  # These signals say little by themselves.
# These terms only say how much is known, which is no reason that a person can use.
_TECHNICAL = ("well-taught", "bulk", "starter-prior", "unlike-ham-and-authenticated")
_SHORTEST_WORD = 4
_NO_REASON_TO_SEE = ("machine", "no-sent-mail")  # These terms only set where the others start from.


def outcome(
    decision: Decision, action: Action, is_confirmed: bool, moved_from: str | None = None, is_second_look: bool = False
) -> str:
    """Say what was done with a message, and why. `is_confirmed` says that it was seen to lie where we sent it."""
    is_spam = decision.verdict == "spam"
    if moved_from and action == Action.SUGGESTED:
        return f"Left in {moved_from}, as it only suggests. {forecast(decision).replace('stay in', 'go to', 1)}"
    if not (is_spam or decision.folder):
        if moved_from and action in (Action.MOVED, Action.PENDING):
            return (
                f"Let in from {moved_from}"
                if is_second_look
                else f"Rescued from {moved_from}: almost certainly not spam"
            )
        if action == Action.FAILED and not moved_from:
            has_a_cause = decision.why_not is not None and decision.why_not.id is Why.AS_SAID
            return f"Not delivered: {decision.why_not}" if has_a_cause else "Not delivered"
        return f"Left in the inbox: {_grounds(decision)}"
    done = "junked" if is_spam else f"filed in {decision.folder}"
    leads = {
        Action.TAGGED: "Marked as spam" if is_spam else f"Marked for {decision.folder}",
        Action.REJECTED: "Refused",
        Action.STAYED: f"Left in the inbox, since it could not be {done}",
        Action.SUGGESTED: f"Left in the inbox, as it only suggests. Would be {done}",
        Action.PENDING: f"Waits to be {done}",
        Action.FAILED: f"Could not be {done}",
    }
    if decision.attention and (action == Action.PENDING or (action == Action.TAGGED and not is_confirmed)):
        return (
            f"Left in the inbox, since you should see it first. It belongs in {decision.folder}: {_grounds(decision)}"
        )
    if decision.why_not_filed and action == Action.STAYED:
        return f"Left in the inbox, since {decision.why_not_filed}. It would have been {done}: {_grounds(decision)}"
    if decision.why_not_filed and action == Action.FAILED:
        return f"Could not be {done}: {decision.why_not_filed}"
    is_done = action not in leads or (action == Action.TAGGED and is_confirmed)
    lead = done[0].upper() + done[1:] if is_done else leads[action]
    return f"{lead}: {_grounds(decision)}"


def since_moved(decision: Decision, now_in: tuple[str, ...]) -> str:
    """Say where a message has gone from where we left it."""
    now = f"Now in {', '.join(map(place_name, now_in))}" if now_in else "Deleted, or in no folder that is watched"
    if decision.verdict == "ham" and (decision.folder or INBOX) in now_in:
        return now
    if decision.verdict == "ham":
        return f"{now}; at first {f'meant for {decision.folder}' if decision.folder else 'left where it came'}"
    return f"{now}; at first {'taken for spam' if decision.verdict == 'spam' else 'in doubt'}"


def forecast(decision: Decision) -> str:
    """Say what would be done with a message if it came now, and why."""
    lead = "Would stay in the inbox"
    if decision.verdict == "spam":
        lead = "Would be junked"
    elif decision.folder:
        lead = f"Would be filed in {', '.join((decision.folder, *decision.labels))}"
        lead += ", once you have seen it" if decision.attention else ""
    return f"{lead}: {_grounds(decision)}"


def reasons(explanation: Explanation) -> list[str]:
    """List the few reasons for a decision that a person can use."""
    decision = explanation.decision
    found = [f"It was decided by {decision.rule}."] if decision.by and not decision.is_by(Why.KIND) else []
    if decision.is_by(Why.LATER):
        found = ["It needs no attention, and has no other folder."]
    if decision.folder and decision.is_by(Why.KIND):
        found.append(f"It is a {decision.kind}, and {decision.folder} is the folder for those.")
    elif decision.verdict != "spam" and any(one.similarity >= _MUCH_ALIKE for one in explanation.neighbours[:1]):
        nearest = explanation.neighbours[0]
        folders = ", ".join(map(place_name, nearest.folders))
        found.append(f"Of your sorted mail it is most like “{nearest.subject or '(no subject)'}”, in {folders}.")
    if decision.attention:
        telling = [
            push.text for push in explanation.attention if push.log_odds > 0 and push.id not in _NO_REASON_TO_SEE
        ]
        found.append(f"You should see it, since {' and '.join(telling[:2]) or 'nothing shows it to be routine'}.")
    is_suspect = decision.verdict != "ham"
    towards = [push for push in explanation.pushes if (push.log_odds > 0) == is_suspect]
    signals = [push for push in towards if push.kind == "signal" and abs(push.log_odds) >= _TELLING]
    found += list(_signal_lines(signals, is_suspect))[:_SIGNALS]
    side = "spam" if is_suspect else "good mail"
    sources = {f"your {side}": "", f"other people's {side}": "starter: "}
    words = {whose: [push for push in towards if _is_a_word(push, prefix)] for whose, prefix in sources.items()}
    whose = max(words, key=lambda whose: sum(abs(push.log_odds) for push in words[whose]))
    if telling := list(dict.fromkeys(push.text for push in words[whose]))[:_WORDS]:
        found.append(f"Words that are usual in {whose}: {', '.join(f'“{word}”' for word in telling)}.")
    return found


def _grounds(decision: Decision) -> str:
    telling = [key for key in decision.signs if key != Sign.FIRST_TIME.key]
    because = f", since {BY_KEY[telling[0]].reason}" if telling else ""
    if decision.may_be_fraud:
        return f"it may be fraud{because}"
    if decision.is_held:
        return "it can wait" if decision.is_by(Why.LATER) else "its sender writes for the first time"
    if decision.rule and (decision.verdict == "spam" or decision.folder):
        return f"it is {decision.rule}" if decision.is_by(Why.KIND) else f"by {decision.rule}"
    if decision.verdict == "spam":
        if decision.log_odds >= _ALMOST_CERTAIN:
            return f"almost certainly spam{because}"
        return f"very likely spam{because}" if decision.log_odds >= _VERY_LIKELY else f"likely spam{because}"
    if decision.folder:
        return f"{confidence_text(decision.confidence)} sure"
    if decision.verdict == "unsure":
        return f"not sure whether it is spam{because}"
    why = decision.why_not_filed or "no folder stood out"
    return f"{why}, by {decision.rule}" if decision.rule else why


def _is_a_word(push: Push, prefix: str) -> bool:
    is_of_the_text = push.kind in (f"{prefix}word", f"{prefix}in the subject") and abs(push.log_odds) >= _TELLING_WORD
    return is_of_the_text and push.text.isalpha() and (len(push.text) >= _SHORTEST_WORD or not push.text.isascii())


def _signal_lines(signals: list[Push], is_suspect: bool) -> Iterator[str]:
    side = "spam" if is_suspect else "good mail"
    for push in signals:
        name = push.text
        if name.startswith(_OF_NO_USE) or push.id in _TECHNICAL:
            continue
        if push.id or name in (CORRESPONDENT, REPLY_TO_OWN_MAIL):
            yield f"{name[0].upper()}{name[1:]}."
        elif name.startswith(PHRASE):
            yield f"It says “{name.removeprefix(PHRASE)}”, as {side} often does."
        elif name.startswith("sender domain: "):
            yield f"Mail from {name.partition(': ')[2]} has been {side} before."
        else:
            yield f"{side.capitalize()} often has this too: {name}."
