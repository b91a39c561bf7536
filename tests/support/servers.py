"""Real Dovecot and Postfix, on loopback, each in a folder of its own."""

import os
import shutil
import socket
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
from imapclient import IMAPClient

from mailfilter.mailboxes.flags import CLAIM
from tests.support.mail import eventually
from tests.support.programs import REPOSITORY, free_port, is_listening

PASSWORD = "correct hörse"
UNPACKED = REPOSITORY / ".cache/servers"
EXIM = UNPACKED / "usr/sbin/exim4"


def require(*programs, root=False):
    missing = [str(name) for name in programs if not shutil.which(name)]
    if missing or (root and os.geteuid()):
        reason = f"needs {', '.join(missing)}: run .ci/install-servers" if missing else "needs root to start the server"
        _do_without(reason)


def require_file(path):
    if not path.exists():
        _do_without(f"needs {path}: run .ci/install-servers")


def _do_without(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def users_flags(flags):
    """Without the server's flag for new mail, and without our keyword."""
    return {flag for flag in flags if flag != b"\\Recent" and not flag.startswith(CLAIM.encode())}


class Dovecot:
    """Any user logs in with PASSWORD."""

    def __init__(self, home, extra="", separator=".", prefix="", capabilities=None, special_use=True, master_user=""):
        require("dovecot", root=True)
        self.home, self.separator, self.prefix = home, separator, prefix
        self.imap, self.imaps, self.lmtp = free_port(), free_port(), free_port()
        self.mail, self.log = home / "mail", home / "dovecot.log"
        self.mail.mkdir()
        shutil.chown(self.mail, "nobody", "nogroup")
        boxes = "".join(f"mailbox {role} {{\nspecial_use = \\{role}\n}}\n" for role in ("Junk", "Sent", "Trash"))
        if master_user:
            (home / "masters").write_text(f"{master_user}:{{PLAIN}}{PASSWORD}\n")
            extra += f"\nauth_master_user_separator = *\npassdb {{\n driver = passwd-file\n args = {home}/masters\n"
            extra += " master = yes\n }"
        (home / "dovecot.conf").write_text(f"""
            base_dir = {home}/dovecot
            state_dir = {home}/dovecot
            log_path = {self.log}
            protocols = imap lmtp
            listen = 127.0.0.1
            ssl = no
            auth_username_format = %Ln
            auth_failure_delay = 0
            mail_fsync = never
            mail_location = maildir:{self.mail}/%n
            {f"imap_capability = IMAP4rev1 {capabilities}" if capabilities is not None else ""}
            passdb {{\n driver = passwd-file\n args = username_format=any {home}/passwords\n mechanisms = plain\n }}
            userdb {{\n driver = static\n args = uid=nobody gid=nogroup home={self.mail}/%n.h allow_all_users=yes\n }}
            namespace inbox {{\n inbox = yes\n separator = {separator}\n prefix = {prefix}\n {boxes * special_use} }}
            service imap-login {{
                chroot =
                inet_listener imap {{\n port = {self.imap}\n }}
                inet_listener imaps {{\n port = {self.imaps}\n }}
            }}
            service anvil {{\n chroot =\n unix_listener anvil-auth-penalty {{\n mode = 0\n }}\n }}
            service lmtp {{\n inet_listener {{\n port = {self.lmtp}\n }}\n }}
            {extra}
        """)
        (home / "passwords").write_text(f"any:{{PLAIN}}{PASSWORD}\n")
        self.start()

    def start(self):
        self._process = subprocess.Popen(["dovecot", "-F", "-c", self.home / "dovecot.conf"], start_new_session=True)
        eventually(lambda: (is_listening(self.lmtp) and is_listening(self.imap)) or self._process.poll() is not None)
        assert self._process.poll() is None, "Dovecot did not start"

    def stop(self):
        """With its sessions, which would otherwise outlive it."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, 9)
            self._process.wait()
            (self.home / "dovecot/master.pid").unlink()
            eventually(lambda: not is_listening(self.lmtp) and not is_listening(self.imap))

    def user(self, name="ann"):
        return User(self, name)


class User:
    """A person with a mail client. Folder names have "/" between levels."""

    def __init__(self, server, name):
        self._server, self.name = server, name
        self.connect()

    def connect(self):
        self.client = IMAPClient("127.0.0.1", self._server.imap, ssl=False, timeout=30)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.plain_login(self.name, PASSWORD)

    def wire(self, folder):
        return folder if folder == "INBOX" else self._server.prefix + folder.replace("/", self._server.separator)

    def create(self, *folders):
        for folder in folders:
            self.client.create_folder(self.wire(folder))

    def rename_folder(self, old, new):
        self.client.rename_folder(self.wire(old), self.wire(new))

    def delete_folder(self, folder):
        self.client.delete_folder(self.wire(folder))

    def has_folder(self, folder):
        return self.client.folder_exists(self.wire(folder))

    def append(self, raw, folder="INBOX", flags=(), arrived=None):
        self.client.append(self.wire(folder), raw, flags, arrived and datetime.fromtimestamp(arrived, UTC))
        self.changed()
        return raw

    def contents(self):
        """The folder, UID, bytes and flags of each message that is not marked as deleted."""
        found = []
        for flags, _, wire in self.client.list_folders():
            if b"\\Noselect" not in flags:
                self.client.select_folder(wire, readonly=True)
                folder = wire.removeprefix(self._server.prefix).replace(self._server.separator, "/")
                for uid, data in self.client.fetch(self.client.search("UNDELETED"), ["BODY.PEEK[]", "FLAGS"]).items():
                    if data.get(b"BODY[]"):  # A watcher may have moved it since the search.
                        found.append((folder, uid, data[b"BODY[]"], users_flags(data[b"FLAGS"])))
        return found

    def places(self, raw):
        return sorted(folder for folder, _, data, _ in self.contents() if data.endswith(raw))

    def select(self, raw, folder=None):
        """Open the message's folder, and return its UID."""
        [(name, uid)] = [each[:2] for each in self.contents() if each[2].endswith(raw) and folder in (None, each[0])]
        self.client.select_folder(self.wire(name))
        return uid

    def copy(self, raw, target):
        self.client.copy(self.select(raw), self.wire(target))
        self.changed()

    def delete(self, raw, folder=None):
        self.client.add_flags(self.select(raw, folder), ["\\Deleted"])
        self.client.expunge()
        self.changed()

    def move(self, raw, target, folder=None):
        uid = self.select(raw, folder)
        if isinstance(self._server, Dovecot) or self.client.has_capability("MOVE"):  # Dovecot may only be hiding it.
            self.client._imap.uid("MOVE", str(uid), self.client._normalise_folder(self.wire(target)))
        else:
            self.client.copy(uid, self.wire(target))
            self.client.delete_messages(uid)
            self.client.expunge()
        self.changed()

    def subscriptions(self):
        return [wire.removeprefix(self._server.prefix) for *_, wire in self.client.list_sub_folders()]

    def changed(self):
        """A server whose folders are views of one another brings them into step here."""

    def flag(self, raw, *flags):
        self.client.add_flags(self.select(raw), flags)


class Postfix:
    """It takes mail for anyone at example.org, and hands it to Dovecot."""

    def __init__(self, home, dovecot, main="", master=""):
        require("postfix", root=True)
        self.port, self.log, self._config = free_port(), home / "postfix.log", home / "postfix"
        for name in ("postfix", "queue", "data"):
            (home / name).mkdir()
        shutil.chown(home / "data", "postfix")
        settings = f"""
            compatibility_level = 3.6
            queue_directory = {home}/queue
            data_directory = {home}/data
            maillog_file = {self.log}
            maillog_file_prefixes = {home}
            myhostname = mx.example.org
            inet_interfaces = 127.0.0.1
            inet_protocols = ipv4
            mydestination =
            alias_maps =
            default_transport = error:nothing leaves this machine
            relay_transport = $default_transport
            smtp_dns_support_level = disabled
            smtpd_peername_lookup = no
            local_header_rewrite_clients =
            in_flow_delay = 0
            lmtp_line_length_limit = 0
            queue_run_delay = 1s
            minimal_backoff_time = 1s
            maximal_backoff_time = 2s
            virtual_mailbox_domains = example.org
            virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp}
            {main}
        """
        lines = {line.split()[0]: line.strip() for line in settings.splitlines() if line.strip()}
        (self._config / "main.cf").write_text("\n".join(lines.values()) + "\n")
        stock = (line.split() for line in Path("/usr/share/postfix/master.cf.dist").read_text().splitlines())
        own = [[*words[:4], "n", *words[5:]] for words in stock if len(words) == 8 and words[1].startswith("unix")]
        services = "".join(" ".join(words) + "\n" for words in own if words[7] != "pipe" and words[0][0] != "#")
        (self._config / "master.cf").write_text(f"127.0.0.1:{self.port} inet n - n - - smtpd\n{services}{master}")
        subprocess.run(["postfix", "-c", self._config, "start"], check=True)

    def queue(self):
        return subprocess.run(["postqueue", "-c", self._config, "-j"], capture_output=True).stdout.splitlines()

    def flush(self):
        subprocess.run(["postqueue", "-c", self._config, "-f"], check=True)

    def stop(self):
        subprocess.run(["postfix", "-c", self._config, "abort"], capture_output=True)


class Postgres:
    """A cluster of its own, which trusts whoever connects on loopback."""

    def __init__(self, home):
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql"))
        require(self._programs / "initdb")
        self._data, self.port, self._count = home / "postgres", free_port(), 0
        self._user = "nobody" if os.geteuid() == 0 else None
        home.chmod(0o755)
        self._data.mkdir()
        if self._user:
            shutil.chown(self._data, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C.UTF-8")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300"
        # A small table of locks lets a test overflow it with few accounts.
        options += " -c max_locks_per_transaction=10"
        self._run("pg_ctl", "start", "--wait", "-l", self._data / "log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)

    def new_database(self):
        self._count += 1
        with psycopg.connect(f"postgresql://test@127.0.0.1:{self.port}/postgres", autocommit=True) as link:
            link.execute(f"CREATE DATABASE ledger{self._count}")
        return f"postgresql://test@127.0.0.1:{self.port}/ledger{self._count}"


class Rspamd:
    """A milter with Rspamd's own header module, and one rule: the word "zorblax" in the subject is sure spam."""

    def __init__(self, home, milter_headers):
        require("rspamd")
        self.port = free_port()
        self.folder = home = home / "rspamd"
        (home / "local.d").mkdir(parents=True)
        (home / "local.d/milter_headers.conf").write_text(f"skip_local = false; {milter_headers}")
        (home / "rule.lua").write_text("""
            rspamd_config.ZORBLAX = {score = 12, callback = function(task)
                return (task:get_subject() or ""):find("zorblax") ~= nil
            end}
        """)
        (home / "rspamd.conf").write_text(f"""
            lua = "{home}/rule.lua";
            options {{
                filters = ""; tempdir = "{home}"; disable_monitoring = true; disable_hyperscan = true;
                url_tld = "/usr/share/rspamd/effective_tld_names.dat";
                dns {{ nameserver = ["127.0.0.1:{free_port()}"]; }}
            }}
            lang_detection {{ languages = "/usr/share/rspamd/languages"; languages_enable = ["en"]; }}
            logging {{ type = "console"; level = "error"; }}
            actions {{ reject = 99; add_header = 6; }}
            modules {{ path = "/usr/share/rspamd/plugins/milter_headers.lua"; }}
            milter_headers {{
                .include "{home}/local.d/milter_headers.conf"
            }}
            worker "rspamd_proxy" {{
                bind_socket = "127.0.0.1:{self.port}"; milter = true; count = 1;
                upstream "local" {{ default = true; self_scan = true; }}
            }}
        """)
        command = ["rspamd", "--no-fork", "--insecure", "-c", home / "rspamd.conf"]
        self._process = subprocess.Popen(
            [*command, f"--var=DBDIR={home}", f"--var=RUNDIR={home}"], start_new_session=True
        )
        eventually(lambda: is_listening(self.port))

    def stop(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, 9)
            self._process.wait()
            eventually(lambda: not is_listening(self.port))
