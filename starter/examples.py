"""The model-written examples beside this file, as messages."""

import re
from email.message import EmailMessage
from functools import cache
from pathlib import Path

from mailfilter.message.extract import Extract
from mailfilter.message.reader import read

_REPLY = re.compile(r"^(?:(?:re|fwd?|回复|答复) ?[:\uff1a] ?)+", re.IGNORECASE)
READER = "pat@mailbox.example"
SERVER = "mx.mailbox.example"


def _rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text().splitlines()]


@cache
def notices() -> dict[str, list[tuple[Extract, bool]]]:
    """For each file, machines' good mail with whether it is urgent."""
    return {
        path.name: [(Extract({"subject": subject}, text), label == "urgent") for label, _, subject, text in _rows(path)]
        for path in sorted((Path(__file__).parent / "notices").glob("*.tsv"))
    }


@cache
def strangers() -> list[tuple[str, Extract, bool]]:
    """Strangers' mail with its language and whether it is spam."""
    return [one for path in sorted((Path(__file__).parent / "strangers").glob("*.tsv")) for one in letters_in(path)]


def letters_in(path: Path) -> list[tuple[str, Extract, bool]]:
    """Read a table of letters, each with its language and whether it is spam."""
    return [(row[1], letter(*row[2:]), row[0] == "spam") for row in _rows(path)]


def from_a_stranger(extract: Extract, number: int) -> Extract:
    """Make a first letter from an unauthenticated sender out of a real message's subject and text."""
    subject = " ".join(extract.subject.split())
    return letter(f"li@sender{number}.example", "-", "none", "-", "-", _REPLY.sub("", subject), extract.text)


def letter(sender: str, reply_to: str, result: str, link: str, file: str, subject: str, text: str) -> Extract:
    """Make a message to the reader. `result` is that of its authentication, and "-" stands for a part that it lacks."""
    domain = sender.rpartition("@")[2].rstrip(">")
    message = EmailMessage()
    message["Authentication-Results"] = (
        f"{SERVER}; spf={result} smtp.mailfrom={domain}; dmarc={result} header.from={domain}"
    )
    message["Received"] = f"from mail.{domain} (mail.{domain} [192.0.2.7]) by {SERVER} with ESMTPS"
    message["From"], message["To"], message["Subject"] = sender, READER, subject
    message["Date"], message["Message-ID"] = "Tue, 1 Dec 2026 10:14:00 +0000", f"<{len(text)}@{domain}>"
    if reply_to != "-":
        message["Reply-To"] = reply_to
    message.set_content(text if link == "-" or link in text else f"{text} {link}")
    if file != "-":
        message.add_attachment(b"", "application", "octet-stream", filename=file)
    return read(message.as_bytes())
