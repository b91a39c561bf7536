"""The config, the rules and the ledger, and the accounts that share them."""

import os
import threading
from pathlib import Path

from mailfilter.config.load import find_config, find_state, load_config
from mailfilter.config.schema import DEFAULT_ACCOUNT, Config, check_account_name
from mailfilter.engine.account import Account
from mailfilter.engine.recipe import is_readable, recipe_for
from mailfilter.engine.rules import RulesFile, load_rules
from mailfilter.errors import MailfilterError, StateError
from mailfilter.store.database import Database

PathLike = str | os.PathLike[str]
SNAPSHOT_EVERY = 50  # changes; replaying this many at start-up costs about what writing a snapshot does


class Site:
    def __init__(
        self, config: Config, state: Path | None, patience: float = 30, config_path: Path | None = None
    ) -> None:
        """With no state folder, nothing is kept."""
        self.state, self.config_path = state, config_path
        self._accounts: dict[str, Account] = {}
        self._lock = threading.RLock()
        self.configure(config, load_rules(config))
        self.database = Database(state, patience)

    @classmethod
    def open(cls, config: PathLike | None, state: PathLike | None, patience: float = 30) -> "Site":
        path = find_config(config)
        return cls(load_config(path), find_state(state, path), patience, path)

    def configure(self, config: Config, rules: dict[Path, RulesFile]) -> None:
        """A mistake in a word list raises before anything has changed."""
        recipes = {
            model: recipe_for(model) for model in {config.model, *(own.model for own in config.accounts.values())}
        }
        with self._lock:
            self.config, self._rules, self._recipes = config, rules, recipes
            self._owners = {address.lower(): name for name, own in config.accounts.items() for address in own.addresses}
            for account in self._accounts.values():
                self._configure(account)

    def _configure(self, account: Account) -> None:
        account.configure(self.config, self._rules, self._recipes[self.config.account(account.name).model])

    @property
    def default_account(self) -> str:
        return next(iter(self.config.accounts)) if len(self.config.accounts) == 1 else DEFAULT_ACCOUNT

    def account(self, name: str | None = None) -> Account:
        name = name or self.default_account
        with self._lock:
            if name not in self._accounts:
                try:
                    check_account_name(name)
                except ValueError as error:
                    raise MailfilterError(f"{error}.") from None
                account = Account(name, self.database, self.state)
                self._configure(account)
                self._accounts[name] = account
            account = self._accounts[name]
        if not account.is_current:
            self._bring_up_to_date(account)
        return account

    def _bring_up_to_date(self, account: Account) -> None:
        """Learn everything again if the features or the model's settings have changed."""
        learned_by = account.memory.lessons.head().recipe
        # While the old models can be read, other threads go on with them.
        if account.upgrading.acquire(blocking=not is_readable(learned_by)):
            try:
                learned_by, wanted = account.memory.lessons.head().recipe, account.memory.recipe
                # A command that is run with no config has no opinion on the settings.
                if learned_by not in ("", wanted) and (self.config_path or not is_readable(learned_by)):
                    from mailfilter.engine.batch import learn_waiting

                    learn_waiting(account, everything=True, recipe=wanted)
                account.is_current = True
            finally:
                account.upgrading.release()

    def owner_of(self, address: str) -> str | None:
        """The one place where an address becomes an account: in any letter case, without its +detail, or by domain."""
        if "@" not in address:
            return None
        local, _, domain = address.lower().rpartition("@")
        base = local = local.strip('"')
        for delimiter in self.config.mail.detail_delimiters:
            base = base.partition(delimiter)[0]
        return next(filter(None, (self._owners.get(f"{name}@{domain}") for name in (local, base, ""))), None)

    def names(self) -> list[str]:
        """Every account in the config or the ledger."""
        known = self.database.query("SELECT name FROM accounts")
        return sorted({*self.config.accounts, *(name for (name,) in known)}) or [self.default_account]

    def loaded(self) -> list[Account]:
        with self._lock:
            return list(self._accounts.values())

    def close(self) -> None:
        try:
            for account in self.loaded():
                account.memory.save(SNAPSHOT_EVERY)
        except StateError:  # a snapshot only saves time at the next start
            pass
        self.database.close()
