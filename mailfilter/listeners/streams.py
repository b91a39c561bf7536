"""What the milter and spamd listeners do alike with a connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from mailfilter import metrics
from mailfilter.config.schema import Listener
from mailfilter.listeners.admission import close_soon
from mailfilter.listeners.context import ListenerContext
from mailfilter.message.splice import Pieces

log = logging.getLogger(__name__)

CHUNK = 256 * 1024


class Connection:
    """A stream on which every wait ends with the idle limit."""

    def __init__(
        self, context: ListenerContext, listener: Listener, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.context = context
        self.listener = listener
        self._reader = reader
        self._writer = writer

    @property
    def address(self) -> str:
        """Where the client has reached us. The config does not know that of a socket from systemd."""
        name = self._writer.get_extra_info("sockname")
        return f"{name[0]}:{name[1]}" if isinstance(name, tuple) else str(name)

    async def receive(self, timeout: float = 0) -> bytes:
        """Return the next bytes, or none at the end. `timeout` can lengthen the idle limit."""
        async with asyncio.timeout(max(timeout, self.context.limits.idle_seconds)):
            return await self._reader.read(CHUNK)

    async def send(self, pieces: Pieces) -> None:
        """Send some pieces, and wait until they are out."""
        for piece in pieces:
            for start in range(0, len(piece), CHUNK):
                if self._writer.is_closing():
                    raise ConnectionResetError
                self._writer.write(piece[start : start + CHUNK])
                if self._writer.transport.get_write_buffer_size():
                    async with asyncio.timeout(self.context.limits.idle_seconds):
                        await self._writer.drain()


def protocol(
    context: ListenerContext,
    listener: Listener,
    converse: Callable[[Connection], Awaitable[None]],
    refuse: Callable[[str], bytes],
) -> asyncio.Protocol:
    """Make the protocol for one connection. `refuse` words the answer for a client that is turned away."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if refusal := context.admission.admit(writer.transport, listener, writer.close):
                writer.write(refuse(refusal))
            else:
                writer.transport.set_write_buffer_limits(0)  # An answer is then out before we close.
                await converse(Connection(context, listener, reader, writer))
        except OSError:  # It has hung up or fallen silent, and will use its own fallback.
            writer.transport.abort()
        except Exception:
            log.exception(f"dropped via={listener.protocol} count={metrics.count('failures', 'error')} cause=bug")
        finally:
            context.admission.leave(writer.transport)
            close_soon(writer.transport)

    return asyncio.StreamReaderProtocol(asyncio.StreamReader(CHUNK), serve)
