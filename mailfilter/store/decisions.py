"""One account's decisions in the ledger."""

from typing import NamedTuple

from mailfilter.store.database import Database


class StoredDecision(NamedTuple):
    identity: str
    at: float
    via: str  # the hook or watcher
    verdict: str
    log_odds: float
    folder: str | None
    confidence: float
    guess: str | None  # the likeliest folder, sure enough or not
    rule: str | None
    action: str  # what became of the message, such as "moved"
    sender: str
    subject: str
    id: int = 0


_WRITTEN = StoredDecision._fields[:-1]
_INSERT = f"INSERT INTO decisions (account, {', '.join(_WRITTEN)}) VALUES (?{', ?' * len(_WRITTEN)}) RETURNING id"


class Decisions:
    def __init__(self, database: Database, account: str) -> None:
        self._db = database
        self._account = account

    def add(self, decision: StoredDecision, evidence: bytes, sample: bytes) -> None:
        with self._db.writing(durable=False):
            [(number,)] = self._db.query(_INSERT, self._account, *decision[:-1])
            self._db.query("INSERT INTO decision_samples VALUES (?, ?, ?)", number, evidence, sample)

    def set_action(self, identity: str, action: str) -> None:
        with self._db.writing(durable=False):
            if decision := self.find(identity):
                self._db.query("UPDATE decisions SET action = ? WHERE id = ?", action, decision.id)

    def find(self, identity: str) -> StoredDecision | None:
        """The latest on this message."""
        return max(self._where("identity = ?", identity), key=lambda decision: decision.id, default=None)

    def starting_with(self, prefix: str) -> list[StoredDecision]:
        return self._where("identity >= ? AND identity < ? LIMIT 100", prefix, prefix + "g")

    def latest(self, limit: int) -> list[StoredDecision]:
        return self._where("id > 0 ORDER BY id DESC LIMIT ?", limit)

    def since(self, moment: float) -> list[StoredDecision]:
        return self._where("at >= ? ORDER BY id", moment)

    def evidence_and_sample(self, decision: StoredDecision) -> tuple[bytes, bytes] | None:
        rows = self._db.query("SELECT evidence, sample FROM decision_samples WHERE id = ?", decision.id)
        return (rows[0][0], rows[0][1]) if rows else None

    def prune(self, keep: int, before: float) -> None:
        """In small transactions, so that mail is not held up."""
        newest = "SELECT id FROM decisions WHERE account = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        [(surplus,)] = self._db.query(newest, self._account, keep) or [(0,)]
        oldest = "SELECT id, at FROM decisions WHERE account = ? ORDER BY id LIMIT 500"
        while doomed := [(n,) for n, at in self._db.query(oldest, self._account) if n <= surplus or at < before]:
            with self._db.writing(durable=False):
                self._db.each("DELETE FROM decisions WHERE id = ?", doomed)

    def _where(self, condition: str, *values: object) -> list[StoredDecision]:
        sql = f"SELECT {', '.join(StoredDecision._fields)} FROM decisions WHERE account = ? AND {condition}"
        return [StoredDecision(*row) for row in self._db.query(sql, self._account, *values)]
