"""Finds credentials by their form."""

import re

from replaygate.ingest.scrubbing.scan import Cue, Scan

_PREFIXES = r"gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|whsec_|hf_|npm_|gsk_|xai-|shpat_|AIza|ya29\.|SG\."
_PATTERNS = {
    r"[spr]k[-_]": r"(?<![A-Za-z\d])([spr]k[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,})",
    _PREFIXES: rf"(?<![A-Za-z\d])((?:{_PREFIXES})(?=[\w-]{{0,200}}[\dA-Z])[\w-]{{16,}}(?:\.[\w-]{{16,}})*)",
    r"A[KS]IA": r"(A[KS]IA[A-Z\d]{16})\b",
    r"eyJ": r"(?<![\w+/-])(eyJ[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*)?)",
    r"[Bb]earer ": r"[Bb]earer ((?=[\w.~+/-]*[\d_]|\w{20})[\w.~+/-]{8,}=*)(?<!\.)",
    r"Basic [A-Za-z0-9]{9}": r"Basic ((?=\w*\d|\w*[a-z][A-Z]\w*[a-z][A-Z])[A-Za-z\d+/]{12,}=*)",
    r"PRIVATE KEY-----": r"(?<=BEGIN )(?:[A-Z]+ )?PRIVATE KEY-----\s*+((?:[^-\0\"']|-(?!--))+)(?<!\s)",
    r" -u | --user ": r" (?:-u|--user) [\"']?[\w.@-]{1,64}:(?!\d+\b|\$)([^\s\0\"']+)",
    r"--(?:password|token|api-key|secret) ": r"--(?:password|token|api-key|secret) [\"']?([^\s\0\"'$<-][^\s\0\"']{5,})",
    r"/services/T|/webhooks/": r"/(?:services/T\w+/B\w+|webhooks/\d+)/([\w-]{16,})",
}
_COMMAND = re.compile(r"(?:(mysql|mariadb)[^\n\0;|&]*|sshpass|(?:docker|podman) login[^\n\0;|&]*) -p$")
_ARGUMENT = re.compile(r"""["']?(?!\$)([^\s\0"'`]++)""")


def _read(scan: Scan, end: int, pattern: re.Pattern[str]) -> None:
    """The trigger ends near the start of the credential, which may go on for long."""
    for start in range(max(end - 28, 0), end - 2):
        if match := pattern.match(scan.text, start):
            scan.add(*match.span(1), "secret")
            return


def _read_short_option(scan: Scan, end: int, _: None) -> None:
    """To most other commands, `-p` is a port or a path."""
    command = _COMMAND.search(scan.text, max(end - 200, 0), end)
    if command and (password := _ARGUMENT.match(scan.text, end + (command[1] is None and scan.text[end] == " "))):
        scan.add(*password.span(1), "secret")


CUES = [
    *(Cue(trigger, _read, re.compile(pattern)) for trigger, pattern in _PATTERNS.items()),
    Cue(" -p", _read_short_option),
]
