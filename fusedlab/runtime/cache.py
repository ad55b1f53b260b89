"""A disk cache that can only save time: whatever is wrong with it, the answer is a miss."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("FUSEDLAB_CACHE") or platformdirs.user_cache_dir("fusedlab"))


def load(key: str) -> bytes | None:
    try:
        stored = (folder() / key).read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def store(key: str, content: bytes) -> None:
    # Written aside and renamed, so that a killed or a concurrent writer leaves no half entry.
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(dir=folder(), suffix=".partial")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(hashlib.sha256(content).digest() + content)
            Path(partial).replace(folder() / key)
        finally:
            Path(partial).unlink(missing_ok=True)
