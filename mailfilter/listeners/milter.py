"""The milter listener."""

import asyncio
import logging
from functools import partial

from msgspec.structs import replace

from mailfilter import metrics
from mailfilter.config.schema import Listener
from mailfilter.errors import MailfilterError
from mailfilter.listeners import headers, milter_chain, streams
from mailfilter.listeners.context import ListenerContext
from mailfilter.listeners.headers import Outcome
from mailfilter.listeners.milter_protocol import Message, Milter, ProtocolError, Quit, answer
from mailfilter.listeners.streams import Connection
from mailfilter.logs import quoted
from mailfilter.message.limits import PEEK_LIMIT
from mailfilter.message.splice import Field
from mailfilter.message.transport import upstream
from mailfilter.service import delivery
from mailfilter.service.actions import Event
from mailfilter.service.decisions import VIA_MILTER
from mailfilter.service.examining import Arrival

log = logging.getLogger(__name__)

# The MTA is silent for as long as a sender takes over its upload. Giving up sooner would let slow mail by unjudged.
_TIMEOUT = 2 * 3600


def session(context: ListenerContext, listener: Listener) -> asyncio.Protocol:
    """Make the protocol for one connection."""
    return streams.protocol(context, listener, _converse, lambda refusal: b"")


async def _converse(connection: Connection) -> None:
    """Serve one connection. Hanging up is our one refusal, after which the MTA takes its default action."""
    admission = connection.context.admission
    milter = Milter(connection.context.limits.recipients, connection.context.service.config.upstream.header)
    try:
        while not admission.is_closing and (data := await connection.receive(_TIMEOUT)):
            with admission.message() as hold:
                while data:
                    for event in milter.feed(data):
                        if isinstance(event, Quit):
                            return
                        answer = await _judged(connection, event) if isinstance(event, Message) else event
                        await connection.send([answer])
                    if not hold.grow(milter.held - hold.size):
                        metrics.count("refusals", "bytes-in-flight")
                        return
                    data = await connection.receive(_TIMEOUT) if milter.held else b""
    except ProtocolError as error:
        log.warning(f"dropped via=milter count={metrics.count('refusals', 'protocol')} cause={quoted(error)}")


async def _judged(connection: Connection, message: Message) -> bytes:
    context, envelope = connection.context, message.envelope
    if message.login:
        await _note_outbound(context, message, message.login)
    envelope = replace(envelope, recipients=await context.aliases.expanded(envelope.recipients))
    accounts = [context.account_for(address, connection.listener) for address in envelope.recipients]
    arrival = Arrival(message.raw, envelope, login=message.login, has_own_hop=False)
    if context.is_outbound(arrival, connection.listener) or not any(accounts):
        return answer(message, [], False, headers.NOT_OURS.renamed)
    if not message.complete:
        return answer(message, Outcome(None, "too-many-recipients").fields(), reject=False)
    if upstream.has_a_milters_flag(message.raw):
        arrival.is_flagged_by_a_milter = await milter_chain.has_flagged(connection, message)
    # The mail server has accepted each recipient, so each may have an account.
    outcome, scanned = await context.judge_for_all(arrival, accounts, VIA_MILTER)
    if outcome.reject:
        for scan in scanned.scans.values():
            await context.pool.write(partial(delivery.record_event, scan, Event.REJECTED))
    return answer(message, [*outcome.fields(), *_for_our_proxy(context, message)], outcome.reject, outcome.renamed)


def _for_our_proxy(context: ListenerContext, message: Message) -> list[Field]:
    """Pass the other filter's verdict on for an alias's account. Its own field would show its name in a bounce."""
    config = context.service.config
    has_proxy = any(listener.deliver for listener in config.listen)
    return upstream.sealed(message.raw, config.upstream.header) if has_proxy and config.upstream.header else []


async def _note_outbound(context: ListenerContext, message: Message, login: str) -> None:
    name = context.service.directory.account_of_login(login, message.envelope.mail_from or "")
    if name is None:
        return
    try:
        extract = await context.pool.read(message.raw[:PEEK_LIMIT], name)
        await context.pool.write(
            partial(delivery.note_outbound, context.service.account(name), extract, message.envelope)
        )
    except MailfilterError as error:
        log.warning(f"unlearned account={name} cause={quoted(error, 300)}")
