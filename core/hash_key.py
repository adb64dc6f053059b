"""The secret key under which session, order and user ids are hashed, and where it is held."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from pcompanion.core.durable import sync_directory
from pcompanion.core.errors import PCompanionError
from pcompanion.core.rejects import Reject

SECRET_BYTES = 32
MIN_SECRET_LENGTH = 32  # characters


class HashKey:
    """A pseudorandom function on 64-bit hashes: the first half of their AES-256 encryption."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.fingerprint = hashlib.sha256(b"fingerprint " + secret.encode()).hexdigest()[:12]
        # Each block is an independent input, for which ECB is the plain block cipher.
        self._cipher = Cipher(algorithms.AES(hashlib.sha256(b"key " + secret.encode()).digest()), modes.ECB())

    def rehash(self, hashes: np.ndarray) -> np.ndarray:
        """Return the keyed hash (uint64) of each unkeyed one in `hashes`. 0, which stands for no id, stays 0."""
        blocks = np.zeros((len(hashes), 2), "<u8")
        blocks[:, 0] = hashes
        encrypted = np.frombuffer(self._cipher.encryptor().update(blocks.tobytes()), "<u8")
        return np.where(hashes == 0, np.uint64(0), encrypted[::2])


def rehash_sessions(rejects: Iterable[Reject], key: HashKey) -> None:
    """Replace the unkeyed hash that each `session_id` holds in hex by a keyed one, before `rejects` are stored.

    The records change in place, so that a reply shows the same value as the stored reject.
    """
    for record in (reject.record for reject in rejects):
        if re.fullmatch("[0-9a-f]{16}", digits := str(record.get("session_id"))):
            [keyed_hash] = key.rehash(np.array([int(digits, 16)], np.uint64))
            record["session_id"] = f"{keyed_hash:016x}"


class KeyRecord(msgspec.Struct, frozen=True):
    """What a state directory or a cluster stores of its key. `secret` is None if a key file holds it."""

    fingerprint: str
    secret: str | None = None


def create_key_record(key_file: Path | None) -> KeyRecord:
    """Return the record for a new state. A `key_file` that does not exist is created with a generated secret."""
    key = HashKey(secrets.token_hex(SECRET_BYTES))
    if key_file is None:
        return KeyRecord(key.fingerprint, key.secret)
    _create_key_file(key_file, key.secret)
    return KeyRecord(_read_key_file(key_file).fingerprint)


def load_key(record: KeyRecord, key_file: Path | None, owner: str) -> HashKey:
    """Return the key that `record` names. A secret in `record` is copied to a `key_file` that does not exist.

    `owner` names the state directory or the cluster in error messages.
    """
    if key_file is None:
        if record.secret is None:
            raise PCompanionError(f"{owner} keeps its hash key in a key file. Give that file as --hash-key-file.")
        return HashKey(record.secret)
    if record.secret is not None:
        _create_key_file(key_file, record.secret)
    key = _read_key_file(key_file)
    if key.fingerprint != record.fingerprint:
        alternative = ", or the name of a new file to write it to" if record.secret else ""
        raise PCompanionError(
            f"{owner} was hashed with the key {record.fingerprint}, and {key_file} holds the key {key.fingerprint}. "
            f"Give the original key file as --hash-key-file{alternative}."
        )
    return key


def _read_key_file(key_file: Path) -> HashKey:
    try:
        secret = key_file.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PCompanionError(f"Cannot read the hash key file {key_file}: {cause}.") from None
    if len(secret) < MIN_SECRET_LENGTH:
        raise PCompanionError(
            f"The hash key file {key_file} has {len(secret)} characters, and needs at least {MIN_SECRET_LENGTH}."
        )
    return HashKey(secret)


def _create_key_file(key_file: Path, secret: str) -> None:
    """Write `secret` durably, with mode 0600, unless `key_file` exists. Of concurrent writers the first wins."""
    if key_file.exists():
        return
    try:
        with NamedTemporaryFile("w", dir=key_file.parent, prefix=".pcompanion-", suffix=".tmp") as temporary_file:
            temporary_file.write(secret + "\n")
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            with suppress(FileExistsError):
                key_file.hardlink_to(temporary_file.name)
        sync_directory(key_file.parent)
    except OSError as error:
        raise PCompanionError(f"Cannot write the hash key file {key_file}: {error.strerror}.") from error
