"""Source URIs with captures and globs. Matching never backtracks, so no template can stall a listing."""

import re
from dataclasses import dataclass
from functools import reduce

from shardflow.errors import InputError

_TOKEN = re.compile(r"\\[\\{}*?]|\{[^{}]*\}|\*+|.", re.DOTALL)
_LONGEST = 8192
_NOT_DATA = re.compile(
    r"\..*|~\$.*|.*_\$folder\$|_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_.*)"
    r"|__MACOSX|Thumbs\.db|desktop\.ini",
    re.DOTALL,
)

Progress = dict[int, dict[str, str]]
"""Each segment that a path's next name may match, with what has been captured on the way to it."""


@dataclass(frozen=True)
class _Segment:
    pattern: re.Pattern[str] | None  # None stands for **
    names: tuple[str, ...] = ()
    literal: str | None = None
    starts_wild: bool = True


@dataclass(frozen=True)
class Template:
    prefix: str
    """The folder that holds every match, with its final slash and without escapes."""
    rest: str
    """The template below `prefix`."""
    segments: tuple[_Segment, ...]

    @property
    def literal(self) -> str | None:
        """The one file or folder that a template without wildcards names."""
        return self.segments[0].literal

    def after(self, path: str) -> Progress:
        """The progress at a path below `prefix`."""
        return reduce(self.step, filter(None, path.split("/")), self._skipping_folders({0: {}}))

    def step(self, progress: Progress, name: str) -> Progress:
        """The progress after one more name of a path. It is empty once nothing below can match."""
        hidden = is_hidden(name)
        after: Progress = {}
        for index in sorted(progress, reverse=True):
            if index == len(self.segments) or (hidden and self.segments[index].starts_wild):
                continue
            segment = self.segments[index]
            if segment.pattern is None:
                after.setdefault(index, progress[index])
                after.setdefault(index + 1, progress[index])
            elif found := segment.pattern.fullmatch(name):
                after.setdefault(index + 1, progress[index] | dict(zip(segment.names, found.groups(), strict=True)))
        return self._skipping_folders(after)

    def captures(self, progress: Progress) -> dict[str, str] | None:
        """What a path that ends here has captured, or None if it does not match."""
        return progress.get(len(self.segments), progress.get(1) if self.literal is not None else None)

    def continues(self, progress: Progress) -> bool:
        return any(index < len(self.segments) for index in progress)

    def match(self, path: str) -> dict[str, str] | None:
        """The captures of a path below `prefix`, or None."""
        return self.captures(self.after(path))

    def _skipping_folders(self, progress: Progress) -> Progress:
        for index in list(progress):
            if index < len(self.segments) - 1 and self.segments[index].pattern is None:
                progress.setdefault(index + 1, progress[index])
        return progress


def is_hidden(name: str) -> bool:
    """Whether this is a name that tools leave beside data, which no wildcard matches."""
    return bool(_NOT_DATA.fullmatch(name))


def escape(path: str) -> str:
    """A template that names exactly this path."""
    return re.sub(r"[\\{}*?]", r"\\\g<0>", path)


def fixed_prefix(uri: str) -> str:
    """The folder that files' names are relative to, with its final slash and without escapes."""
    return uri.partition("?")[0].rpartition("/")[0] + "/" if is_web(uri) else parse(uri).prefix


def captured_names(uri: str) -> list[str]:
    return [] if is_web(uri) else [name for segment in parse(uri).segments for name in segment.names]


def is_web(uri: str) -> bool:
    return uri[:8].lower().startswith(("https://", "http://"))


def parse(uri: str) -> Template:
    if len(uri) > _LONGEST or re.search(r"[\0\ud800-\udfff]", uri):
        raise InputError(f"a source uri must be text of at most {_LONGEST} characters, without NUL")
    parts = uri.rstrip("/").split("/")
    segments = [_parse_segment(part, uri) for part in parts]
    fixed = next((index for index, segment in enumerate(segments) if segment.literal is None), len(parts) - 1)
    if uri.startswith("s3://"):
        if len(parts) < 3 or not segments[2].literal:
            raise InputError(f"'{uri}' needs a bucket's name, without wildcards, after s3://")
        fixed = max(fixed, 3)
    elif segments[-1].literal in ("", ".", ".."):
        fixed = len(parts) if all(segment.literal is not None for segment in segments) else fixed
    rest = [segment for segment in segments[fixed:] if segment.literal not in ("", ".")]
    if not rest or uri.endswith("/") or rest[0].literal is not None:
        rest.append(_Segment(None))  # a folder means the files below it
    rest = [one for index, one in enumerate(rest) if one.pattern or not index or rest[index - 1].pattern]
    names = [name.lower() for segment in rest for name in segment.names]
    if len(set(names)) < len(names):
        raise InputError(f"'{uri}' captures a column twice: write * in place of one")
    prefix = "".join(f"{segment.literal}/" for segment in segments[:fixed])
    return Template(prefix, ("/".join(parts[fixed:]) + "/" * uri.endswith("/")).lstrip("/") or "**", tuple(rest))


def _parse_segment(text: str, uri: str) -> _Segment:
    if text == "**":
        return _Segment(None)
    tokens = _TOKEN.findall(text)
    pieces, names, literal = [""], [], []
    for token in tokens:
        if token in ("{", "}"):
            raise InputError(f"'{uri}' has an unmatched {token}: write {{column}}, or \\{token} for the character")
        if token.startswith("**"):
            raise InputError(f"'{uri}' has ** inside a name: it stands for whole folders, as in data/**/*.csv")
        if token == "?":
            pieces[-1] += "."
        elif token == "*":
            pieces.append(".*?")
        elif token.startswith("{"):
            names.append(_capture_name(token, uri))
            pieces.append("(.+?)")
        else:
            literal.append(token[-1])
            pieces[-1] += re.escape(token[-1])
    if any(piece == "(.+?)" for piece in pieces[:-1]) or ".*?" in pieces[:-1]:
        raise InputError(f"'{uri}' has two wildcards in a row: put the text that separates them in between")
    # Each wildcard but the last ends at the first place where the text after it fits, which loses no match.
    pattern = "".join(f"(?>{piece})" for piece in pieces[:-1]) + pieces[-1]
    fixed = "".join(literal) if len(literal) == len(tokens) else None
    return _Segment(re.compile(pattern, re.DOTALL), tuple(names), fixed, text.startswith(("*", "?", "{")))


def _capture_name(token: str, uri: str) -> str:
    name = token[1:-1].strip()
    if not re.fullmatch(r"\w[\w -]*", name):
        raise InputError(f"'{uri}' has {token}, but braces hold one column's name, as in {{driver}}")
    return name
