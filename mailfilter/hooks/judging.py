"""Judging for a hook: whatever goes wrong, the message goes on."""

import logging
import math
import time

from mailfilter import journal
from mailfilter.engine.site import Site
from mailfilter.engine.values import ID_LENGTH, Decision
from mailfilter.errors import MailfilterError
from mailfilter.hooks.headers import Outcome
from mailfilter.mail.extract import Extract

log = logging.getLogger(__name__)


def unjudged(account: str, reason: str, cause: object) -> Outcome:
    failures = journal.count("failures", reason)
    is_bug = isinstance(cause, Exception) and not isinstance(cause, MailfilterError)
    log.error(
        f"unjudged account={account} reason={reason} count={failures} cause={journal.quoted(str(cause), 300)}",
        exc_info=is_bug,
    )
    return Outcome(None, reason)


def judge(site: Site, name: str, extract: Extract, via: str, deadline: float = math.inf) -> Outcome:
    """Past the deadline, on the monotonic clock, the message has gone on without us, so nothing is recorded."""
    try:
        account = site.account(name)
        judgement = account.decide(extract)
        if time.monotonic() < deadline:
            account.record(judgement, via, "tagged")
    except MailfilterError as error:
        return unjudged(name, "ledger", error)
    except Exception as error:
        return unjudged(name, "error", error)
    decision, spam = judgement.decision, account.settings.spam
    if account.settings.folders.filing == "after-reading":  # the watcher files it, from the record
        decision = Decision(decision.verdict, decision.log_odds, rule=decision.rule)
    reject = decision.verdict == "spam" and decision.log_odds > math.log(spam.reject_odds or math.inf)
    return Outcome(decision, "", extract.identity[:ID_LENGTH], spam.junk_odds, reject)
