"""The SMTP and LMTP listeners: aiosmtpd's command loop, with our own MAIL, RCPT and DATA."""

import asyncio
import hashlib
import logging
import os
import re
import socket
from collections import defaultdict
from contextlib import aclosing
from functools import partial
from typing import cast

from aiosmtpd.smtp import SMTP, syntax

from mailfilter import metrics
from mailfilter.config.places import delivery_place
from mailfilter.config.schema import Listener
from mailfilter.listeners.admission import Hold, close_soon
from mailfilter.listeners.context import ListenerContext
from mailfilter.listeners.maildir_delivery import MaildirDelivery
from mailfilter.listeners.next_hop import NextHop
from mailfilter.listeners.relay import Relay
from mailfilter.listeners.smtp_data import DataReader, Reply
from mailfilter.listeners.transaction import OK, Delivery, Recipient, Transaction
from mailfilter.message.splice import has_passed
from mailfilter.service import delivery

log = logging.getLogger(__name__)

_INSTANCE = os.urandom(6).hex()
_PATH = re.compile(r'(?:FROM|TO):\s*(?:<((?:"(?:[^"\\]|\\.)*"|[^<>"])*)>|([^\s<>]+))((?:\s.*)?)', re.IGNORECASE)
_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_FORWARDED = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
_MAIL_PARAMETERS = ("SIZE", "BODY", "SMTPUTF8", "RET", "ENVID", "AUTH")
_RCPT_PARAMETERS = ("NOTIFY", "ORCPT")
_SHUTTING_DOWN = Reply(421, "4.3.2 Shutting down")
_TOO_BIG = Reply(552, "5.3.4 The message is larger than limits.message_bytes")
_NO_ROOM = Reply(452, "4.3.1 Too much mail is in flight; try again later")


def parse_path(argument: str | None, keyword: str, known: tuple[str, ...]) -> tuple[str, list[str]] | Reply:
    """Return the address and the parameters of MAIL or RCPT as they were written, for the next hop to get."""
    found = _PATH.fullmatch(argument) if argument and argument.upper().startswith(keyword) else None
    if not found or _CONTROL.search(found[0]):
        return Reply(501, f"5.5.4 Syntax: {keyword}<address>")
    parameters = found[3].split()
    if any(parameter.partition("=")[0].upper() not in known for parameter in parameters):
        return Reply(555, "5.5.4 A parameter is not supported")
    return found[1] or found[2] or "", parameters


def _digests_of_copies(transaction: Transaction, raw: bytes) -> list[str]:
    message = hashlib.sha256(raw).hexdigest()
    copies = (f"{transaction.sender} {recipient.address} {message}" for recipient in transaction.recipients)
    return [hashlib.sha256(copy.encode(errors="replace")).hexdigest()[:32] for copy in copies]


class SmtpSession(SMTP):
    """One SMTP or LMTP connection."""

    line_length_limit = 128 * 1024  # This sizes the read buffer. A line of DATA has no limit.
    command_size_limit = 4096
    command_size_limits = defaultdict(lambda: SmtpSession.command_size_limit)  # noqa: RUF012

    def __init__(self, context: ListenerContext, listener: Listener) -> None:
        self._context = context
        self._listener = listener
        self._is_lmtp = listener.protocol == "lmtp"
        self._transaction: Transaction | None = None
        self._forwarded: dict[str, str] = {}
        self._delivering: asyncio.Task[None] | None = None
        self._refusal: str | None = None
        hostname = socket.gethostname()
        limits = context.limits
        ident = f"{'LMTP' if self._is_lmtp else 'ESMTP'} mailfilter {_INSTANCE}-{id(listener):x}."
        super().__init__(None, hostname=hostname, ident=ident, enable_SMTPUTF8=True, timeout=limits.idle_seconds)
        place = delivery_place(listener.deliver or "")
        self._extensions = ["PIPELINING", f"SIZE {limits.message_bytes}", "8BITMIME", "SMTPUTF8", "ENHANCEDSTATUSCODES"]
        self._extensions.append("XFORWARD " + " ".join(_FORWARDED))
        if place.scheme == "smtp":  # Elsewhere nobody after us would send the notice, so the MTA before us must.
            self._extensions.append("DSN")
        # Our own delivery into Maildirs takes every copy back if one fails, which an LMTP server cannot be made to do.
        self._may_serve_only_some = not self._is_lmtp and place.scheme == "lmtp"
        self._delivery: Delivery
        if place.scheme == "maildir":
            self._delivery = MaildirDelivery(context, place, listener.protocol)
        else:
            hop = NextHop(place, ident, limits.next_hop_seconds)
            self._delivery = Relay(context, hop, listener)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Admit the client, or note why not."""
        self._link = cast(asyncio.WriteTransport, transport)
        self._refusal = self._context.admission.admit(transport, self._listener, lambda: self._hang_up(_SHUTTING_DOWN))
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        """Let go of the next hop, once a delivery that is under way has ended."""
        super().connection_lost(error)
        self._context.admission.leave(self._link)
        if self._delivering:
            self._delivering.add_done_callback(lambda _: self._delivery.close())
        else:
            self._delivery.close()

    async def _handle_client(self) -> None:
        if self._refusal:
            self._hang_up(Reply(421, f"4.3.2 {self._refusal}"))
        else:
            await super()._handle_client()

    def _timeout_cb(self) -> None:
        self._hang_up(Reply(421, "4.4.2 Idle for too long"))

    def _set_post_data_state(self) -> None:
        super()._set_post_data_state()  # type: ignore[no-untyped-call]
        self._transaction = None
        self._forwarded = {}

    async def push(self, status: str | bytes) -> None:
        """Send a reply, unless the client has gone."""
        if not self._link.is_closing():
            await super().push(status.encode(errors="replace") if isinstance(status, str) else status)

    async def handle_exception(self, error: Exception) -> str:
        """Hang up with a 421. aiosmtpd's 500 would bounce the message, and LMTP would still owe its replies."""
        if not isinstance(error, OSError | EOFError):
            log.error(f"deferred count={metrics.count('failures', 'error')} cause=bug", exc_info=error)
        self._hang_up(Reply(421, "4.3.0 Local error; try again later"))
        await asyncio.sleep(0)
        return ""

    @syntax("EHLO hostname")
    async def smtp_EHLO(self, hostname: str) -> None:
        """Greet an SMTP client, and list our extensions."""
        await self._greet(hostname, is_lhlo=False, extensions=self._extensions)

    @syntax("HELO hostname")
    async def smtp_HELO(self, hostname: str) -> None:
        """Greet an SMTP client that knows no extensions."""
        await self._greet(hostname, is_lhlo=False, extensions=[])

    @syntax("LHLO hostname")
    async def smtp_LHLO(self, hostname: str) -> None:
        """Greet an LMTP client, and list our extensions."""
        await self._greet(hostname, is_lhlo=True, extensions=self._extensions)

    @syntax("XFORWARD attribute=value")
    async def smtp_XFORWARD(self, arg: str | None) -> None:
        """Note what the mail server says of its own client."""
        pairs = {name.upper(): value for name, _, value in (word.partition("=") for word in (arg or "").split())}
        if self._transaction:
            await self.push("503 5.5.1 XFORWARD comes before MAIL")
        elif not pairs or not set(pairs) <= set(_FORWARDED) or _CONTROL.search(arg or ""):
            await self.push("501 5.5.4 Syntax: XFORWARD attribute=value")
        else:
            self._forwarded |= pairs
            await self.push(str(OK))

    @syntax("MAIL FROM:<address>")
    async def smtp_MAIL(self, arg: str | None) -> None:
        """Begin a transaction."""
        if self._context.admission.is_closing:
            self._hang_up(_SHUTTING_DOWN)
        elif not await self.check_helo_needed("LHLO" if self._is_lmtp else "EHLO"):
            await self.push(str(await self._begin(arg)))

    @syntax("RCPT TO:<address>")
    async def smtp_RCPT(self, arg: str | None) -> None:
        """Add a recipient, if the place that we deliver to takes it."""
        path = parse_path(arg, "TO:", _RCPT_PARAMETERS)
        if not self._transaction:
            reply = Reply(503, "5.5.1 Send MAIL first")
        elif isinstance(path, Reply):
            reply = path
        elif len(self._transaction.recipients) >= self._context.limits.recipients:
            reply = Reply(452, "4.5.3 Too many recipients")
        else:
            recipient = Recipient(*path, self._context.account_for(path[0], self._listener))
            if (reply := await self._delivery.add(recipient)).ok:
                self._transaction.recipients.append(recipient)
        await self.push(str(reply))

    @syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        """Take the message, judge it and deliver it."""
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            await self.push("503 5.5.1 No valid recipients")
            return
        self._set_post_data_state()
        # It gets a task of its own, since aiosmtpd cancels this one when the client hangs up, even in mid-delivery.
        self._delivering = asyncio.create_task(self._take_message(transaction))
        await asyncio.shield(self._delivering)
        self._delivering = None

    async def _greet(self, hostname: str, is_lhlo: bool, extensions: list[str]) -> None:
        if is_lhlo != self._is_lmtp:
            await self.push(f"500 5.5.1 This is an {self._listener.protocol.upper()} listener")
        elif not hostname or not self.session:
            await self.push("501 5.5.4 A host name is needed")
        else:
            self._set_post_data_state()
            self.session.host_name = hostname
            *lines, last = self.hostname, *extensions
            await self.push("".join(f"250-{line}\r\n" for line in lines) + f"250 {last}")

    async def _begin(self, argument: str | None) -> Reply:
        path = parse_path(argument, "FROM:", _MAIL_PARAMETERS)
        if self._transaction:
            return Reply(503, "5.5.1 MAIL was given already")
        if isinstance(path, Reply):
            return path
        sizes = [word[5:] for word in path[1] if word.upper().startswith("SIZE=")]
        if any(size.isdecimal() and int(size) > self._context.limits.message_bytes for size in sizes):
            metrics.count("refusals", "size")
            return _TOO_BIG
        peer = self._link.get_extra_info("peername")
        client_ip = peer[0] if isinstance(peer, tuple) else None
        helo = self.session.host_name if self.session else None
        transaction = Transaction(*path, self._forwarded, [], client_ip, helo)
        reply = await self._delivery.begin(transaction)
        self._transaction = transaction if reply.ok else None
        return reply

    async def _take_message(self, transaction: Transaction) -> None:
        recipients, limits = transaction.recipients, self._context.limits
        with self._context.admission.message() as hold:
            await self.push("354 End with <CRLF>.<CRLF>")
            raw = await self._receive(hold)
            if raw is None:
                return
            if isinstance(raw, bytes) and isinstance(self._delivery, Relay) and has_passed(raw, limits.passes):
                log.error(f'deferred count={metrics.count("failures", "loop")} cause="mail loops through this filter"')
                raw = Reply(451, "4.4.6 Mail loop: this message has been through mailfilter too often")
            self._reset_timeout(86400)  # The wait is ours now, and each step has a limit of its own.
            replies = [raw] * len(recipients) if isinstance(raw, Reply) else await self._deliver_once(transaction, raw)
            if replies and not self._is_lmtp:  # SMTP has one reply for all, so a 4xx outranks a 5xx and a 250.
                replies = [min(replies, key=lambda reply: (reply.ok, reply.code))]
            self._tell(replies)
            if not self._link.is_closing():
                self._reset_timeout()

    async def _deliver_once(self, transaction: Transaction, raw: bytes) -> list[Reply]:
        """Deliver to the recipients who have not got the message at an earlier try.

        SMTP has one reply for all, so the sender tries again for everyone if one recipient is over quota.
        """
        if not self._may_serve_only_some:
            return await self._deliver(transaction, raw)
        service, write = self._context.service, self._context.pool.write
        digests = await asyncio.to_thread(_digests_of_copies, transaction, raw)
        served = await write(partial(delivery.already_served, service, digests))
        left = [pair for pair in zip(digests, transaction.recipients, strict=True) if pair[0] not in served]
        narrowed = transaction._replace(recipients=[recipient for _, recipient in left], is_narrowed=bool(served))
        replies = await self._deliver(narrowed, raw) if left else [OK]
        if (refused := sum(not reply.ok for reply in replies)) < len(digests):
            # The bounce will name every recipient, so its text has to say that the others have the message.
            others = f"(refused for {refused} of {len(digests)} recipients; the others have the message)"
            replies = [reply if reply.ok else Reply(reply.code, f"{reply.text} {others}") for reply in replies]
        if any(reply.code // 100 == 4 for reply in replies):
            now_served = [digest for (digest, _), reply in zip(left, replies, strict=False) if reply.ok]
            await write(partial(delivery.note_served, service, now_served))
        return replies

    async def _deliver(self, transaction: Transaction, raw: bytes) -> list[Reply]:
        """Deliver a message, and return the replies that are still to be told. LMTP tells each as soon as it can."""
        untold: list[Reply] = []
        async with aclosing(self._delivery.deliver(transaction, raw)) as steps:
            async for replies in steps:
                if self._is_lmtp:
                    self._tell(replies)
                else:
                    untold += replies
                if self._link.is_closing():  # It will send the message again, so going on would only double it.
                    return []
        return untold

    def _tell(self, replies: list[Reply]) -> None:
        if not self._link.is_closing():
            self._link.write("".join(f"{reply}\r\n" for reply in replies).encode(errors="replace"))

    async def _receive(self, hold: Hold) -> bytes | Reply | None:
        """Return the message, or why it is refused, or None if the connection is gone."""
        reader = DataReader()
        parts: list[bytes] = []
        size = 0
        limit = self._context.limits.message_bytes
        refusal = None
        while reader.rest is None:
            try:
                chunk = await self._reader.read(2**30)
            except OSError:
                return None
            if not chunk or self._link.is_closing():
                return None
            self._reset_timeout()
            part = reader.feed(chunk)
            size += len(part)
            if size > 2 * limit + 2**24:  # SMTP cannot refuse before the end, and this may have none.
                self._hang_up(_TOO_BIG)
                return None
            if size > limit or refusal or not hold.grow(len(part)):
                refusal = _TOO_BIG if size > limit else _NO_ROOM
                parts.clear()
                hold.release()
            else:
                parts.append(part)
        if reader.rest:  # These are pipelined commands. The read above emptied the buffer, so they stay in order.
            self._reader.feed_data(reader.rest)
        if refusal:
            metrics.count("refusals", "size" if refusal is _TOO_BIG else "bytes-in-flight")
        return refusal or b"".join(parts)

    def _hang_up(self, reply: Reply) -> None:
        if not self._link.is_closing():
            self._link.write(f"{reply}\r\n".encode())
            close_soon(self._link)
