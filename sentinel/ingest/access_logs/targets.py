"""What a request's path comes down to: a hash, what it names, and its text without the query."""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.requests import MAX_PATH_BYTES, SECTION_SHIFT, Mark
from sentinel.ingest.access_logs.spans import ABSENT, Bytes, Indexes, Spans, hash_of

PATH = np.dtype(f"S{MAX_PATH_BYTES}")
Targets = tuple[NDArray[np.uint32], NDArray[np.uint16], NDArray[np.bytes_]]

_WORD_LETTERS = 7  # as many as fit in a number
_SLASH, _DOT, _QUERY, _SPACE, _COLON, _SEMICOLON, _FRAGMENT, _AMPERSAND, _EQUALS, _PERCENT = b"/.? :;#&=%"
_LOWER_CASE, _A, _Z, _ZERO, _NINE = b" az09"
_DIGITS_OF_A_KEY = 4  # more than a version or a word such as "b2b" has


def _words(text: str) -> Indexes:
    lowered = (bytes(ord(letter) | _LOWER_CASE for letter in word[:_WORD_LETTERS]) for word in text.split())
    return np.array([int.from_bytes(word) for word in lowered], np.int64)


_EXTENSIONS = _words(
    "css js png jpg jpeg gif webp svg ico woff2 woff ttf otf eot avif bmp mjs map wasm webmanifest "
    "mp4 webm m4s ts m3u8 mpd aac vtt jxl pbf mvt"
)
# Many sites serve assets with no extension, as in /image/61/200x200.
_FOLDERS = _words("static asset assets image images img imgs thumb thumbs thumbnails avatar avatars icons fonts css js")
_SCRIPTS = _words("php ashx aspx")  # which serve assets if they are named like such a folder, as in /thumb.php?id=7
_ICONS = _words("favicon apple-touch-icon")
_CREDENTIALS = _words("login logon signin signup authenticate password passwd otp mfa xmlrpc")
_SPLIT_CREDENTIALS = _words("sign_in sign-in sign_up sign-up")
_LOGINS = np.concatenate([_CREDENTIALS, _words("sign auth oauth session sessions token register")])
_TIMERS = _words("refresh renew extend keepalive alive ping heartbeat poll status")
_CONTENTS = _words(
    "upload uploads uploader save autosave draft drafts edit editor media attachment file files photo photos document "
    "doc docs note notes chunk chunks sync"
)
_NONCES = _words("_ x-arr-log-id")  # last parameters that make every request differ: jQuery's, and Azure's
_ROBOTS_FILE = np.frombuffer(b"robots.txt", np.uint8)


def read_targets(block: bytes, spans: Spans) -> Targets:
    """The hashes, the marks and the texts of paths, each of which may be followed by its protocol."""
    hashes, marks = np.zeros(len(spans), np.uint32), np.zeros(len(spans), np.uint16)
    texts = np.zeros(len(spans), PATH)
    _read(np.frombuffer(block, np.uint8), spans, hashes, marks, texts.view(np.uint8).reshape(-1, MAX_PATH_BYTES))
    return hashes, marks, texts


@kernel
def _read(data: Bytes, spans: Spans, hashes: NDArray[np.uint32], marks: NDArray[np.uint16], texts: Bytes) -> None:
    for line in range(len(spans)):
        start, end = spans[line, 0], spans[line, 1]
        if start == ABSENT:
            marks[line] = Mark.EVENT.value
            continue
        start = _past_host(data, start, end)
        path_end = start
        while path_end < end and data[path_end] != _QUERY and data[path_end] != _SPACE:
            path_end += 1
        query_end = path_end
        while query_end < end and data[query_end] != _SPACE:
            is_parameter = data[query_end] == _QUERY or data[query_end] == _AMPERSAND
            if is_parameter and _is_nonce(data, query_end + 1, end):
                break
            query_end += 1
        hashes[line] = hash_of(data, start, query_end, 0)
        for at in range(start, min(path_end, start + MAX_PATH_BYTES)):
            if data[at] == _SEMICOLON or data[at] == _FRAGMENT:  # session ids and tokens follow these too
                break
            texts[line, at - start] = data[at]
        if _is_asset(data, start, path_end):
            marks[line] = Mark.ASSET.value | Mark.ICON.value * _is_among(_ICONS, data, start + 1, path_end)
        elif _is_robots_file(data, start + (start < end and data[start] == _SLASH), path_end):
            marks[line] = Mark.ROBOTS_FILE.value
        else:
            marks[line], section = _purpose(data, start, query_end), _section(data, start, path_end)
            if section != ABSENT:
                marks[line] |= Mark.ITEM.value
                hashes[line] = section << SECTION_SHIFT | int(hashes[line]) >> (32 - SECTION_SHIFT)


@kernel
def _purpose(data: Bytes, start: int, end: int) -> int:
    """The marks that the words of a path and of its query's values give it.

    A value that is a path itself says where a login leads on to, so it is no sign of a person's work.
    """
    marks, in_query, in_link = 0, False, False
    for at in range(start, end + 1):
        if at == end or not _A <= data[at] | _LOWER_CASE <= _Z:
            if at - start > 2 and (at == end or data[at] != _EQUALS):
                if _is_among(_LOGINS, data, start, at):
                    is_plain = _is_among(_CREDENTIALS, data, start, at)
                    is_plain |= _is_among(_SPLIT_CREDENTIALS, data, start, end)
                    marks |= Mark.LOGIN.value | Mark.CREDENTIALS.value * (is_plain and not in_link)
                marks |= Mark.CONTENT.value * (not in_link and _is_among(_CONTENTS, data, start, at))
                marks |= Mark.TIMER.value * (not in_link and _is_among(_TIMERS, data, start, at))
            if at < end:
                in_query |= data[at] == _QUERY
                in_link |= in_query and (data[at] == _SLASH or data[at] == _PERCENT)
                in_link &= data[at] != _AMPERSAND
            start = at + 1
    return marks


@kernel
def _section(data: Bytes, start: int, end: int) -> int:
    """A hash of the path without its ids, or ABSENT if it has none. An id is a number, or a key such as a UUID."""
    step, digits, section, has_id = start, 0, 0, False
    for at in range(start, end + 1):
        if at < end and data[at] != _SLASH:
            digits += _ZERO <= data[at] <= _NINE
            continue
        if digits >= _DIGITS_OF_A_KEY or 0 < digits == at - step:
            has_id = True
        else:
            section ^= int(np.int64(hash_of(data, step, at, 0))) >> SECTION_SHIFT
        step, digits = at + 1, 0
    return section if has_id else ABSENT


@kernel
def _past_host(data: Bytes, start: int, end: int) -> int:
    """Proxies and CDNs log the whole URL, or `shop.example/cart`."""
    at, has_dot = start, False
    while at < end and data[at] != _SLASH and data[at] != _QUERY and data[at] != _SPACE:
        has_dot |= data[at] == _DOT
        at += 1
    if not start < at < end or data[at] != _SLASH:
        return start
    if data[at - 1] != _COLON or at + 1 == end or data[at + 1] != _SLASH:
        return at if has_dot else start
    at += 2
    while at < end and data[at] != _SLASH and data[at] != _QUERY and data[at] != _SPACE:
        at += 1
    return at


@kernel
def _is_nonce(data: Bytes, start: int, end: int) -> bool:
    at = start
    while at < min(end, start + _WORD_LETTERS) and data[at] != _EQUALS:
        at += 1
    return _is_among(_NONCES, data, start, at)


@kernel
def _is_robots_file(data: Bytes, start: int, end: int) -> bool:
    size = len(_ROBOTS_FILE)
    return end - start == size and hash_of(data, start, end, 0) == hash_of(_ROBOTS_FILE, 0, size, 0)


@kernel
def _is_asset(data: Bytes, start: int, end: int) -> bool:
    step, dot, in_folder = start, ABSENT, False
    for at in range(start, end):
        if data[at] == _SLASH:
            in_folder = in_folder or _is_among(_FOLDERS, data, step, at)
            step, dot = at + 1, ABSENT
        elif data[at] == _DOT:
            dot = at
    if dot != ABSENT and _is_among(_SCRIPTS, data, dot + 1, end):
        return _is_among(_FOLDERS, data, step, dot)
    if dot != ABSENT:
        return _is_among(_EXTENSIONS, data, dot + 1, end)
    return step < end and (in_folder or _is_among(_FOLDERS, data, step, end))


@kernel
def _is_among(words: Indexes, data: Bytes, start: int, end: int) -> bool:
    word = 0
    for at in range(start, min(end, start + _WORD_LETTERS)):
        word = word << 8 | int(data[at]) | _LOWER_CASE
    found = False
    for known in words:
        found |= known == word
    return found
