"""Open a project's database, bring its schema up to date, lock it, and explain its errors."""

import errno
import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import sqlalchemy as sa
from filelock import FileLock, Timeout

from bench.core.errors import InputError, RunError
from bench.store import schema
from bench.store.project import Project

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

# SQLite keeps its rollback journal, not WAL: the file is then whole on its own, and safe on a network drive.
LOCK_WAIT_SECONDS = 120
RECENT_SECONDS = 60  # a running study writes its progress far more often


def url_of(project: Project) -> sa.URL:
    if not project.storage:
        return sa.URL.create("sqlite", database=str(project.database))
    try:
        url = sa.make_url(re.sub(r"^postgres://", "postgresql://", project.storage))
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(url.database or "").resolve()))
    if not url or url.get_backend_name() != "postgresql" or "@" in (url.host or ""):
        raise InputError(
            "--storage takes postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE. "
            "Write an @ in a password as %40."
        )
    return url


def public_name(project: Project) -> str:
    """The database as it may be shown or stored: without a password."""
    url = url_of(project)
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return sa.URL.create(url.drivername, url.username, None, url.host, url.port, url.database).render_as_string()


def exists(project: Project) -> bool:
    return url_of(project).get_backend_name() != "sqlite" or Path(public_name(project)).is_file()


def without_password(text: str, project: Project) -> str:
    url = url_of(project)
    for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return text


def explain(error: BaseException, project: Project) -> str | None:
    """A message for a fault of the disk or the database, which may lie under other errors."""
    kept = "Nothing already stored is lost"
    cause: BaseException | None = error
    while cause:
        text = str(getattr(cause, "orig", cause))
        full = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if full or re.search("disk is full|No space left|File too large", text):
            return f"The disk is full. {kept}: free some space (`segbench clean` may help) and repeat the command."
        if isinstance(cause, OSError) and cause.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            return f"Cannot use {cause.filename}: {cause.strerror}. Change its permissions, or choose another --out."
        if isinstance(cause, sa.exc.DBAPIError):
            where = public_name(project)
            if "locked" in text:
                return f"{where} is locked by another program. {kept}: close that program and repeat the command."
            return without_password(f"Cannot use the database {where}: {text.strip().splitlines()[0]}", project)
        cause = cause.__cause__
    return None


class Database:
    def __init__(self, project: Project, create: bool = False) -> None:
        self.project, self.url = project, url_of(project)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if not exists(project):
            if not create:
                raise InputError(f"There is no database at {public_name(project)}. Run a study first, or pass --out.")
            Path(public_name(project)).parent.mkdir(parents=True, exist_ok=True)
        try:
            self.engine = sa.create_engine(self.url, **self._engine_options)
        except ImportError:
            raise InputError(
                "PostgreSQL needs the `cluster` extra: pip install '.[cluster]' in segbench's folder."
            ) from None
        try:
            revision = self._revision()
        except sa.exc.DBAPIError as error:
            raise (RunError if "locked" in str(error) else InputError)(explain(error, project)) from None
        if revision is None and not create:
            raise InputError(f"{public_name(project)} holds no segbench study.")
        if revision != schema.REVISIONS[-1]:
            self._migrate()

    @property
    def _engine_options(self) -> dict[str, Any]:
        return {"connect_args": {"timeout": LOCK_WAIT_SECONDS}} if self.is_sqlite else {"pool_pre_ping": True}

    def _revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
                return None
            revision = connection.scalar(
                sa.select(sa.column("version_num")).select_from(sa.table(schema.VERSION_TABLE))
            )
        if revision is not None and revision not in schema.REVISIONS:
            raise InputError(f"{public_name(self.project)} was written by a newer segbench. Upgrade to open it.")
        return revision

    def _migrate(self) -> None:
        from alembic import command, config

        with self.exclusive("schema"):
            _ = self.optuna  # processes race when each creates Optuna's tables, so that is done here too
            with self.engine.begin() as connection:
                if self.is_sqlite:  # Python's driver opens no transaction for DDL by itself
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "bench.store:migrations")
                command.upgrade(settings, "head")

    @cached_property
    def optuna(self) -> RDBStorage:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return optuna.storages.RDBStorage(self.url.render_as_string(hide_password=False), self._engine_options)

    def close(self) -> None:
        """Let go of the file or the server. A later call connects again."""
        self.engine.dispose()
        if "optuna" in vars(self):
            self.optuna.engine.dispose()

    def is_locked(self, name: str) -> bool:
        def give_up() -> None:
            raise BlockingIOError

        try:
            with self.exclusive(name, give_up):
                return False
        except BlockingIOError:
            return True
        except OSError:  # asking takes write access, which looking at a project must not
            return self.is_sqlite and time.time() - Path(public_name(self.project)).stat().st_mtime < RECENT_SECONDS

    @contextmanager
    def exclusive(self, name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold a lock that ends with the process. `on_wait` is called if another holds it, and may raise."""
        if self.is_sqlite:
            lock = FileLock(Path(public_name(self.project)).parent / "locks" / f"{name}.lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                on_wait()
                lock.acquire()
            try:
                yield
            finally:
                lock.release()
            return
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.detach()  # so that leaving closes the session, and with it the lock
            if not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(number))):
                on_wait()
                connection.scalar(sa.select(sa.func.pg_advisory_lock(number)))
            yield
