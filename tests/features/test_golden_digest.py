"""Forgetting a lesson subtracts the features of its extract, so they must never change under one version."""

import hashlib

from mailfilter.classify.model_spec import VERSION
from mailfilter.config.schema import Model
from mailfilter.features.authored import authored_features
from mailfilter.features.filing import filing_terms
from mailfilter.features.signals import SignalSettings, signals
from mailfilter.features.spam import spam_features
from mailfilter.features.wording import Wording
from mailfilter.mailboxes.exports.sources import find
from mailfilter.message.extract import Extract
from mailfilter.message.reader import read
from tests.support.mail import SAMPLE

# A line is never edited. If the digest changes, raise VERSION, add a line, and build the starter again.
DIGESTS = {1: "dd9286f87585e99b", 2: "0d9061b37f4937a8", 3: "0d9061b37f4937a8", 4: "edd527ca9a7e105c"}
DIGESTS |= {5: "edd527ca9a7e105c", 6: "b0cea861a663be61"}

SETTINGS = [Model(), Model(stemming="none"), Model(stemming="english", stop_words="english", thesaurus="synonyms")]
# What the sample mail lacks: other scripts, disguises, replies, attachments, and more text than a view reads.
UNUSUAL = Extract(
    {
        "from": "Zoë <zoe@bücher.example>",
        "to": "a@example.org, b@example.org",
        "cc": "c@example.org",
        "subject": "AW: Re[2]: ＦＲＥＥ Vi\u200bagra и РауРal 会议",
        "references": "<first@example.org> <second@example.org>",
        "list-id": "Choir <choir.example.org>",
        "x-spam-level": "***",
        "received": "\n".join(f"from relay{number}.example by mx.example.org" * 5 for number in range(9)),
    },
    text="Grüße, c\u0336l\u0336i\u0336c\u0336k ʜᴇʀᴇ €5 don't 明日の会議 " + " ".join(f"word{n}" for n in range(900)),
    rest="and the ending",
    hidden="padding",
    markup='<div style="color:red" <img src="a.png"',
    links=(("https://shop.example/a?b=c", "bank.example"),),
    attachments=(("application/zip", "Invoice.pdf.zip"),),
    defects=("boundary never appears",),
    sender="zoe@xn--bcher-kva.example",
    recipients=("a@example.org", "b@example.org", "c@example.org"),
    mailing_list="choir.example.org",
)


def test_the_features_are_those_of_their_version():
    digest = hashlib.sha256()
    for extract in [UNUSUAL, *(read(found.load()) for found in find(str(SAMPLE)))]:
        features = spam_features(extract, signals(extract, SignalSettings()))
        digest.update(repr((features.ids.tolist(), features.bounds)).encode())
        digest.update(repr([array.tolist() for array in authored_features(extract)]).encode())
        for model in SETTINGS:
            terms = filing_terms(extract, model, Wording(model))
            digest.update(repr([array.tolist() for array in terms]).encode())
    assert digest.hexdigest()[:16] == DIGESTS[VERSION]
