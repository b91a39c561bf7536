"""A wire between a client and a server, which records what the client says and can be cut."""

import select
import socket
import socketserver
import threading


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        wire, cut_on_reply = self.server, False
        with socket.create_connection(("127.0.0.1", wire.target)) as upstream:
            while True:
                [source, *_] = select.select([self.request, upstream], [], [])[0]
                if not (data := source.recv(65536)):
                    return
                if source is upstream:
                    if cut_on_reply:
                        return
                    self.request.sendall(data)
                    continue
                wire.said += data
                if wire.cut and wire.cut[0] in data:
                    (_, when), wire.cut = wire.cut, None
                    if when == "before":
                        return
                    cut_on_reply = True
                upstream.sendall(data)


class Wire(socketserver.ThreadingTCPServer):
    """Set `cut` to a command and "before" or "after" the server has acted on it."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port, self.said, self.cut = target, self.server_address[1], b"", None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """Either side may hang up."""

    def close(self):
        self.shutdown()
        self.server_close()
