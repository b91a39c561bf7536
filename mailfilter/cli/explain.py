"""The command `explain`."""

import click

from mailfilter.cli.check import summary
from mailfilter.cli.choosing import open_account
from mailfilter.cli.messages import Messages
from mailfilter.cli.options import say, say_json, where
from mailfilter.message.extract import Extract
from mailfilter.reports import explaining, history
from mailfilter.service import teaching
from mailfilter.values import ID_LENGTH, Explanation, Push, odds_text

_SHOWN = 8


@click.command("explain")
@click.argument("message", metavar="FILE|ID", default="-")
@click.option("--json", "as_json", is_flag=True, help="Everything, as JSON.")
@where
def explain_command(message: str, as_json: bool) -> int:
    """Say why a message is judged as it is.

    An ID from the log is judged again, with all that has been learned since.
    """
    account = open_account(may_be_new=True, ids=[message])
    messages = Messages(account, [message], examined=True)
    for _, extract in messages:
        explanation = explaining.explain(account, extract)
        if as_json:
            say_json(explanation.fields())
            continue
        _print_heading(extract, explanation)
        if then := history.decision_on(account, extract.identity):
            say(f"It did:     {then.summary} ({then.verdict}, odds of spam {odds_text(then.log_odds)})")
        if taught := teaching.lesson_on(account, extract.identity):
            say(f"Taught as:  {taught}")
        _section("Why", list(explanation.reasons))
        _print_odds(explanation)
        _print_folders(explanation)
        total = sum(push.log_odds for push in explanation.attention)
        terms = [f"{push.log_odds:+6.2f}  {push.text}" for push in explanation.attention]
        _section(f"Attention ({total:+.2f}; above 0, it has to be seen before it is filed)", terms)
        for title, lines in (
            ("Checks", explanation.checks),
            ("Hops, the latest first", explanation.hops),
            ("Defects", explanation.defects),
        ):
            _section(title, [line[:150] for line in lines])
    return messages.status


def push_text(push: Push) -> str:
    """Name the thing that a push comes from."""
    return push.text if push.kind == "signal" else f'{push.kind} "{push.text}"'


def _section(title: str, lines: list[str]) -> None:
    if lines:
        say()
        say(title)
    for line in lines:
        say(f"  {line}")


def _print_heading(extract: Extract, explanation: Explanation) -> None:
    if extract.erased:
        say(f"Message:    {extract.identity[:ID_LENGTH]}")
        say("Text:       (erased)")
    else:
        say(f"Message:    {extract.identity[:ID_LENGTH]}, from {extract.sender or 'nobody'}")
        say(f"Subject:    {extract.subject}")
        say(f"Text:       {extract.text[:100]}")
    say(f"Kind:       {explanation.decision.kind}")
    say(f"Judged now: {summary(explanation.decision)}")


def _print_odds(explanation: Explanation) -> None:
    pushes = [push for push in explanation.pushes if push.kind != "signal"]
    signals = dict.fromkeys(explanation.signals, 0.0)
    signals |= {push.text: push.log_odds for push in explanation.pushes if push.kind == "signal"}
    signals = {name: term for name, term in signals.items() if round(term, 2) or name in explanation.signals}
    say()
    say(
        f"The log odds start at {explanation.prior:+.2f}, and what follows brings them to"
        f" {explanation.decision.log_odds:+.2f}."
    )
    for title, sign in (("Towards spam", 1), ("Towards ham", -1)):
        pushing = [push for push in pushes if push.log_odds * sign > 0]
        lines = [f"{push.log_odds:+6.2f}  {push_text(push)}" for push in pushing[:_SHOWN]]
        if pushing[_SHOWN:]:
            lines.append(
                f"{sum(push.log_odds for push in pushing[_SHOWN:]):+6.2f}  {len(pushing) - _SHOWN} fainter ones"
            )
        _section(title, lines)
    _section("Signals", [f"{log_odds:+6.2f}  {name}" for name, log_odds in signals.items()])


def _print_folders(explanation: Explanation) -> None:
    scores = [
        f"{score.probability:4.0%}  {', '.join(score.folders)}"
        f"  (centroid {score.centroid:+.1f}, neighbours {score.neighbours:+.1f}, recent use {score.use:+.1f},"
        f" its name {score.mention:+.1f})"
        for score in explanation.folders[:4]
    ]
    _section(f"Folders (filing needs {explanation.cut:.0%}, and a filed message that is much like it)", scores)
    near = [
        f"{n.similarity:4.2f}  {n.id}  {', '.join(n.folders)}: {n.subject[:60]} ({n.sender})"
        for n in explanation.neighbours
    ]
    _section("Nearest filed messages", near)
