"""Features on disk, by content and by encoder: one SQLite file for each encoder, one checked row for each input."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from acclimate.runtime.errors import InputError

_SUFFIX = ".features.sqlite"
_KEYS_PER_QUERY = 500


def cache_folder() -> Path:
    return Path(os.environ.get("ACCLIMATE_CACHE") or platformdirs.user_cache_dir("acclimate")).expanduser()


class FeatureCache:
    """The stored features of one encoder. Several processes may use it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def of(name: str, identity: str) -> "FeatureCache":
        """The cache for an encoder, where `identity` holds all that affects its features."""
        readable = "".join(letter if letter.isalnum() or letter in ".-" else "_" for letter in name[-60:])
        key = hashlib.sha256(identity.encode()).hexdigest()[:24]
        return FeatureCache(cache_folder() / f"{readable.lstrip('.')}-{key}{_SUFFIX}")

    @staticmethod
    def all() -> list["FeatureCache"]:
        return [FeatureCache(path) for path in sorted(cache_folder().glob(f"*{_SUFFIX}"))]

    def __len__(self) -> int:
        with self._connected() as database:
            return int(database.execute("SELECT count(*) FROM features").fetchone()[0])
        return 0  # the file was damaged

    def get(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors that are stored and intact."""
        found = {}
        with self._connected() as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT key, checksum, vector FROM features WHERE key IN ({','.join('?' * len(some))})"
                for key, checksum, vector in database.execute(query, some):
                    if isinstance(key, bytes) and isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum:
                        found[key] = np.frombuffer(vector, np.float32)
        return found

    def put(self, vectors: dict[bytes, np.ndarray]) -> None:
        rows = [(key, zlib.crc32(key + vector.tobytes()), vector.tobytes()) for key, vector in vectors.items()]
        with self._connected() as database:
            database.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)

    def clear(self) -> None:
        for path in (self.path, Path(f"{self.path}-journal")):
            path.unlink(missing_ok=True)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """A transaction. A damaged file ends it early and is removed, to be filled again."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path.parent / "lock"), closing(self._open()) as database, database:
                yield database
        except (sqlite3.DatabaseError, OSError) as error:
            if not _is_damage(error):
                raise InputError(
                    f"Cannot use the feature cache in {self.path.parent}: {error}. Free some space, "
                    "or point ACCLIMATE_CACHE at another folder."
                ) from error
            self.clear()

    def _open(self) -> sqlite3.Connection:
        for last_try in (False, True):
            database = sqlite3.connect(self.path)
            try:
                database.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut tears
                database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, checksum, vector)")
                database.execute("SELECT key, checksum, vector FROM features LIMIT 1").fetchall()
                break
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                database.close()
                if last_try or not _is_damage(error):
                    raise
                self.clear()
        return database


def _is_damage(error: Exception) -> bool:
    if isinstance(error, OSError):
        return False
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
