"""Every setting, with its default. A test holds docs/config.md to this file."""

import datetime
import ipaddress
import math
import re
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from mailfilter.config.places import (
    delivery_place,
    is_personal,
    is_private_url,
    listening_place,
    login_template,
    nameserver_place,
    watched_place,
)
from mailfilter.config.toml import Strict
from mailfilter.domains import comparable_address, comparable_domain
from mailfilter.values import Kind

Odds = Annotated[float, Meta(ge=1, le=1e12)]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Days = Annotated[float, Meta(ge=0, le=36500)]
Cost = Annotated[float, Meta(ge=0, le=1e9)]
Threshold = Literal["precision", "top", "score", "proportion", "margin"]
OAuthProvider = Literal["google", "microsoft"]
UpstreamMode = Literal["off", "weigh", "obey", "shadow"]
RoleName = Literal["junk", "trash", "sent", "drafts", "archive", "virtual", "topical", "block"]

MIB = 1024 * 1024
DEFAULT_ACCOUNT = "default"
SITE_ACCOUNT = "@site"  # holds the site's model; no person's account can have this name
# An account's name goes into paths and log lines.
_ACCOUNT_NAME = re.compile(r"\w[\w.@+'-]{0,99}")
_TIME_OF_DAY = re.compile(r"(?P<hour>[01]?\d|2[0-3])[:.](?P<minute>[0-5]\d)(?::00)?(?: ?(?P<half>[ap])m)?", re.I | re.A)


def is_account_name(name: str) -> bool:
    """Say whether a name can be a person's account."""
    return bool(_ACCOUNT_NAME.fullmatch(name))


def check_account_name(name: str) -> None:
    """Raise ValueError unless a name can be a person's account."""
    if not is_account_name(name):
        raise ValueError(f"{name!r} cannot name an account. Use letters, digits and . @ + - _ ', a letter first")


def check_address(key: str, address: str) -> None:
    """Raise ValueError, naming the key, unless this is an address or an @domain."""
    if not re.fullmatch(r"(?!\*@)[^\s<>,]*@[^\s<>,*@]+", address):
        raise ValueError(f'{key} has {address!r}. Write "USER@DOMAIN", or "@DOMAIN" for a whole domain')


def check_network(key: str, network: str) -> None:
    """Raise ValueError, naming the key, unless this is an IP address or a network."""
    try:
        ipaddress.ip_network(network, strict=False)
    except ValueError:
        raise ValueError(f'{key} has {network!r}. Write a network such as "192.0.2.0/24"') from None


class Costs(Strict, frozen=True):
    """What each outcome costs the user, in any unit."""

    junked_ham: Cost
    missed_spam: Cost
    junked_spam: Cost = 0
    kept_ham: Cost = 0

    def __post_init__(self) -> None:
        if not (
            math.inf > self.junked_ham > self.kept_ham >= 0 and math.inf > self.missed_spam > self.junked_spam >= 0
        ):
            raise ValueError("a mistake must cost more than being right, and no cost can be below 0")

    @property
    def odds(self) -> float:
        """The odds at which junking becomes the cheaper choice."""
        return (self.junked_ham - self.kept_ham) / (self.missed_spam - self.junked_spam)


class Spam(Strict, frozen=True):
    """The table [spam]."""

    odds: Odds = 100
    reject_odds: Odds | None = None
    other_filters: bool = False
    costs: Costs | None = None
    share_lessons: bool = False
    starter: bool = True
    rescue: bool = False
    fraud_folder: str | None = None

    @property
    def junk_odds(self) -> float:
        """The odds above which mail is junked."""
        return self.costs.odds if self.costs else self.odds

    def __post_init__(self) -> None:
        if self.junk_odds < 1:
            raise ValueError("costs would junk mail that is likelier ham. Raise junked_ham to missed_spam at least")
        if self.reject_odds is not None and self.reject_odds < self.junk_odds:
            raise ValueError("reject_odds is below odds. Raise it, or remove it to reject nothing")


class Folders(Strict, frozen=True):
    """The table [folders]."""

    precision: Annotated[float, Meta(ge=0.5, lt=1)] = 0.95
    filing: Literal["auto", "on-arrival", "after-reading", "off"] = "auto"
    all_labels: bool = False
    exclude: tuple[str, ...] = ()
    threshold: Threshold = "precision"
    top: Count = 1
    margin: Annotated[float, Meta(ge=0)] = 0.5
    starter: dict[Kind, str] = {}  # noqa: RUF012 (msgspec copies the default)
    later: str | None = None
    screener: str | None = None


class Model(Strict, frozen=True, omit_defaults=True):
    """The table [model], which shapes the models. A change has every lesson learned again."""

    spam_learner: Literal["bayes", "bayes-plain"] = "bayes"
    folder_learner: Literal["perc", "perc-plain"] = "perc"
    stop_words: str | None = None
    min_df: Count = 1
    tf: Literal["binary", "tf", "log"] = "log"
    idf: bool = True
    normalise: bool = True
    stemming: str = "prefix"
    thesaurus: str | None = None
    k: Annotated[int, Meta(ge=1, le=1000)] = 30


class Mail(Strict, frozen=True):
    """The table [mail]."""

    authserv_ids: tuple[str, ...] = ()
    detail_delimiters: str = "+"
    trusted_networks: tuple[str, ...] = ()
    alias_maps: tuple[Annotated[str, Meta(pattern=r"^\w+:")], ...] = ()

    def __post_init__(self) -> None:
        for network in self.trusted_networks:
            check_network("trusted_networks", network)


class Checks(Strict, frozen=True):
    """The table [checks]."""

    authentication: bool = False
    relay_lists: tuple[str, ...] = ()
    domain_lists: tuple[str, ...] = ()
    nameservers: tuple[str, ...] = ()
    seconds: Seconds = 2

    @property
    def are_on(self) -> bool:
        """Whether the DNS is asked at all."""
        return self.authentication or bool(self.relay_lists or self.domain_lists)

    def __post_init__(self) -> None:
        for nameserver in self.nameservers:
            nameserver_place(nameserver)
        for zone in (*self.relay_lists, *self.domain_lists):
            if not re.fullmatch(r"[\w-]+(?:\.[\w-]+)+\.?", zone):
                raise ValueError(f'{zone!r} is no DNS list. Write its zone, such as "zen.spamhaus.org"')


class Upstream(Strict, frozen=True):
    """The table [upstream]."""

    mode: UpstreamMode = "off"
    header: str | None = None
    sure_spam: float = 10
    sure_ham: float = 0

    def __post_init__(self) -> None:
        if self.header is not None and not re.fullmatch(r"(?i)x-spam-[a-z0-9-]{12,60}", self.header):
            raise ValueError("header has to be a name that no sender can guess: X-Spam- and 12 or more random letters")


class Watch(Strict, frozen=True):
    """The table [watch]."""

    interval: Seconds = 60
    settle_days: Days = 3
    reading_seconds: Annotated[float, Meta(ge=0, le=86400)] = 60
    maildirs: str | None = None
    imap: str | None = None
    password_file: str | None = None
    password_command: str | None = None
    password_credential: str | None = None
    ca_file: str | None = None
    connections: Annotated[int, Meta(ge=1, le=200)] = 8

    def __post_init__(self) -> None:
        secrets = sum(map(bool, (self.password_file, self.password_command, self.password_credential)))
        if self.imap is not None:
            login_template("imap", self.imap)
            if self.maildirs is not None:
                raise ValueError("imap and maildirs are two ways to watch the same mail. Remove one")
        if secrets != (self.imap is not None):
            raise ValueError("imap takes exactly one of password_file, password_command, password_credential")
        if self.maildirs is not None and not is_personal(self.maildirs):
            raise ValueError("maildirs is the same for everyone. Put {account}, or {domain} and {user}, into it")


class Digest(Strict, frozen=True):
    """The table [digest]."""

    at: str | None = None
    timezone: str | None = None
    deliver: str | None = None

    @property
    def time(self) -> datetime.time | None:
        """The time of day at which it is sent, if it is."""
        if not self.at:
            return None
        found = _TIME_OF_DAY.fullmatch(self.at.strip())
        if not found or (found["half"] and not 1 <= int(found["hour"]) <= 12):
            raise ValueError(f'at cannot be {self.at!r}. Write a time such as "07:30", or "" for no digest')
        hour = int(found["hour"]) % 12 + 12 * (found["half"] in "pP") if found["half"] else int(found["hour"])
        return datetime.time(hour, int(found["minute"]))

    @property
    def zone(self) -> datetime.tzinfo | None:
        """The user's time zone, or None for the machine's."""
        if not self.timezone:
            return None
        import zoneinfo

        try:
            return zoneinfo.ZoneInfo(self.timezone.strip())
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'timezone cannot be {self.timezone!r}. Write a name such as "Europe/Berlin"') from None

    def __post_init__(self) -> None:
        _ = self.time, self.zone  # Each raises on a mistake.
        if self.deliver and delivery_place(self.deliver).scheme == "maildir":
            raise ValueError(
                'deliver is for a mail server, such as "smtp://127.0.0.1:25". A Maildir is found without it'
            )


class Retention(Strict, frozen=True):
    """The table [retention]."""

    lessons: Count = 100_000
    decisions: Count = 100_000
    decision_days: Days = 90
    extract_days: Days = 15
    text_days: Days | None = None


class Limits(Strict, frozen=True):
    """The table [limits]."""

    message_bytes: Count = 100 * MIB
    bytes_in_flight: Count = 400 * MIB
    connections: Count = 200
    recipients: Count = 1000
    idle_seconds: Seconds = 300
    judge_seconds: Seconds = 10
    next_hop_seconds: Seconds = 120
    passes: Count = 10
    model_bytes: Count = 512 * MIB

    def __post_init__(self) -> None:
        if self.bytes_in_flight < self.message_bytes:
            raise ValueError("bytes_in_flight is below message_bytes, so large mail would wait for ever. Raise it")


class Listener(Strict, frozen=True):
    """One [[listen]] table."""

    protocol: Literal["smtp", "lmtp", "milter", "spamd", "http"]
    address: str
    deliver: str | None = None
    allow: tuple[str, ...] = ()
    socket_mode: Annotated[str, Meta(pattern="^0?[0-7]{3}$")] = "660"
    account: str | None = None
    tell: bool = False
    hosts: tuple[str, ...] = ()
    sign_in: str | None = None
    behind_filter: bool | None = None

    def allows(self, client: str) -> bool:
        """Say whether a client with this IP address may connect."""
        address = ipaddress.ip_address(client.partition("%")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        if not self.allow:
            return address.is_loopback
        return any(address in ipaddress.ip_network(network, strict=False) for network in self.allow)

    def __post_init__(self) -> None:
        place = listening_place(self.address)
        if not place.is_local and not self.allow:
            raise ValueError(f'{self.address} is not loopback. List its clients, as in allow = ["192.0.2.0/24"]')
        check_account_name(DEFAULT_ACCOUNT if self.account is None else self.account)
        for network in self.allow:
            ipaddress.ip_network(network, strict=False)
        if self.protocol in ("smtp", "lmtp"):
            if self.deliver is None:
                raise ValueError('deliver is missing. Add, for example, deliver = "maildir:~/Maildir"')
            delivery_place(self.deliver)
        elif self.deliver is not None:
            raise ValueError(f"a {self.protocol} listener delivers nothing. Remove deliver")
        if self.sign_in is not None:
            login_template("sign_in", self.sign_in)
        if self.tell and self.protocol != "spamd":
            raise ValueError("tell is for spamd listeners. Remove it")
        if self.behind_filter is not None and self.protocol != "milter":
            raise ValueError("behind_filter is for milter listeners. Remove it")


class OAuth(Strict, frozen=True):
    """An account's table `oauth`."""

    provider: OAuthProvider
    client_id: Annotated[str, Meta(min_length=1)]
    client_secret: str | None = None
    tenant: Annotated[str, Meta(pattern=r"^[\w.-]+$")] = "common"
    authorize_url: str | None = None
    token_url: str | None = None
    scope: str | None = None
    flow: Literal["device", "redirect"] | None = None

    def __post_init__(self) -> None:
        for url in filter(None, (self.authorize_url, self.token_url)):
            if not is_private_url(url):
                raise ValueError(f"{url} would send tokens in the clear. Write https://")


class Account(Strict, frozen=True):
    """One [accounts.NAME] table."""

    addresses: tuple[str, ...] = ()
    watch: str | None = None
    password_file: str | None = None
    password_command: str | None = None
    password_credential: str | None = None
    token_command: str | None = None
    oauth: OAuth | None = None
    ca_file: str | None = None
    authserv_ids: tuple[str, ...] | None = None
    suggest_only: bool = False
    upstream: UpstreamMode | None = None
    trap: bool = False
    spam_lessons_from: str | None = None
    roles: dict[str, RoleName] = {}  # noqa: RUF012 (msgspec copies the default)
    spam: Spam = Spam()
    folders: Folders = Folders()
    model: Model = Model()
    digest: Digest = Digest()

    @property
    def upstream_mode(self) -> UpstreamMode:
        """What is done with another filter's verdict."""
        return self.upstream or "off"

    @property
    def holding_folders(self) -> dict[str, str]:
        """The folders where we put mail that has no folder of its own, each with its role."""
        by_role = {"fraud": self.spam.fraud_folder, "later": self.folders.later, "screener": self.folders.screener}
        return {name: role for role, name in by_role.items() if name}

    @property
    def all_roles(self) -> dict[str, str]:
        """The roles that the config gives to folders."""
        return {**self.roles, **self.holding_folders}

    @property
    def made_folders(self) -> list[str]:
        """The folders that are made when mail is first put into them."""
        return [*self.folders.starter.values(), *self.holding_folders]

    def __post_init__(self) -> None:
        for address in self.addresses:
            check_address("addresses", address)
        secrets = [self.password_file, self.password_command, self.password_credential, self.token_command, self.oauth]
        if self.watch and watched_place(self.watch).scheme != "maildir" and sum(map(bool, secrets)) != 1:
            raise ValueError(
                "give exactly one of password_file, password_command, password_credential, token_command, oauth"
            )


class Domain(Strict, frozen=True):
    """One [domain."NAME"] table."""

    upstream: UpstreamMode | None = None
    spam: Spam = Spam()
    folders: Folders = Folders()
    digest: Digest = Digest()


class Config(Strict, frozen=True, dict=True):
    """The whole file."""

    rules: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    ledger: Annotated[str, Meta(pattern="^postgres(ql)?://")] | None = None
    spam: Spam = Spam()
    folders: Folders = Folders()
    model: Model = Model()
    mail: Mail = Mail()
    checks: Checks = Checks()
    upstream: Upstream = Upstream()
    watch: Watch = Watch()
    digest: Digest = Digest()
    retention: Retention = Retention()
    limits: Limits = Limits()
    listen: tuple[Listener, ...] = ()
    domain: dict[str, Domain] = {}  # noqa: RUF012
    accounts: dict[str, Account] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        addresses = [listener.address for listener in self.listen]
        if twice := next((address for address in addresses if addresses.count(address) > 1), None):
            raise ValueError(f"listen: two listeners have the address {twice}. Change one")
        if odd := next((domain for domain in self.domains if not re.fullmatch(r"\w[\w.-]*", domain)), None):
            raise ValueError(f'domains has {odd!r}. Write a bare domain, such as "example.org"')
        if stray := next((name for name in self.domain if not self.in_domains(f"@{name}")), None):
            raise ValueError(f"domain.{stray}: that is not in domains. Add it there, or mend its spelling")
        if self.checks.are_on and self.checks.seconds >= self.limits.judge_seconds:
            raise ValueError("checks.seconds leaves no time to judge. Lower it, or raise limits.judge_seconds")
        owners: dict[str, str] = {}
        for name, account in self.accounts.items():
            check_account_name(name)
            self._check_spam_lessons_from(name, account.spam_lessons_from)
            for address in account.addresses:
                if (owner := owners.setdefault(comparable_address(address), name)) != name:
                    raise ValueError(f"accounts.{name}.addresses: {address} is also {owner}'s. Remove one")

    def _check_spam_lessons_from(self, name: str, other: str | None) -> None:
        if other is not None and other not in self.accounts:
            raise ValueError(f"accounts.{name}.spam_lessons_from: there is no account {other}. Name one in this file")
        if other == name:
            raise ValueError(f"accounts.{name}.spam_lessons_from: that is this account itself. Name another one")
        if other is not None and self.accounts[other].spam_lessons_from is not None:
            raise ValueError(f"accounts.{name}.spam_lessons_from: {other} has that key too. Name one that has not")

    @cached_property
    def sharing_with(self) -> dict[str, list[str]]:
        """For each account that others take spam lessons from, those others."""
        named = {
            name: account.spam_lessons_from for name, account in self.accounts.items() if account.spam_lessons_from
        }
        return {first: [name for name in named if named[name] == first] for first in named.values()}

    @cached_property
    def heeds_upstream(self) -> bool:
        """Whether any account wants another filter's verdict."""
        return any(settings.upstream_mode != "off" for settings in self.all_settings())

    @cached_property
    def shares_lessons(self) -> bool:
        """Whether any account shares its lessons."""
        return any(settings.spam.share_lessons for settings in self.all_settings())

    def all_settings(self) -> list[Account]:
        """List the settings of the site, of each domain and of each account."""
        return [
            self.account(SITE_ACCOUNT),
            *(self.account(f"@{name}") for name in self.domain),
            *self.accounts.values(),
        ]

    def in_domains(self, name: str) -> bool:
        """Say whether an address is in one of the listed domains."""
        _, at, domain = name.rpartition("@")
        return bool(at) and comparable_domain(domain) in map(comparable_domain, self.domains)

    def makes(self, name: str) -> bool:
        """Say whether this is an account that comes to be on delivery, with no entry of its own."""
        return name not in self.accounts and self.in_domains(name)

    def login_of(self, name: str) -> str:
        """Return what the mail server calls an account: its name if that is an address, or else its first address."""
        addresses = [address for address in (name, *self.account(name).addresses) if address.find("@") > 0]
        return next(filter(self.in_domains, addresses), addresses[0]).lower() if addresses else name

    def authserv_ids(self, name: str) -> tuple[str, ...]:
        """Return the servers whose Authentication-Results count for an account."""
        of_the_account = self.account(name).authserv_ids
        return self.mail.authserv_ids if of_the_account is None else of_the_account

    def account(self, name: str) -> Account:
        """Return an account's settings, which are its domain's or the site's if it has no entry."""
        if name in self.accounts:
            return self.accounts[name]
        wanted = comparable_domain(name.rpartition("@")[2]) if "@" in name and name != SITE_ACCOUNT else None
        table = next((table for domain, table in self.domain.items() if comparable_domain(domain) == wanted), None)
        scope, mode = table or self, (table and table.upstream) or self.upstream.mode
        return Account(spam=scope.spam, folders=scope.folders, model=self.model, digest=scope.digest, upstream=mode)
