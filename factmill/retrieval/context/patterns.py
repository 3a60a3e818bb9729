"""What code, traces, logs and vulnerabilities look like. Every pattern is bounded by its line."""

import re

_MODIFIERS = r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|final|abstract|async|suspend) +)"
_STATEMENTS = r"if|for|while|switch|catch|else|return|new|do|try|with|match|await|throw|synchronized"
DEFINITION = re.compile(
    rf"^[ \t]{{0,4}}(?:{_MODIFIERS}{{0,4}}"
    r"(?:(?:def|class|function\*?|fn|fun|interface|struct|enum|trait|impl|type|func(?: \([^)\n]{1,80}\))?) +(\w+)"
    r"(?= *[(:{<=]| +(?:extends|implements|struct|interface|for)\b| *$)"
    r"|(?:const|let) +(\w+) *= *(?:async *)?(?:function\b|\([^)\n]{0,200}\) *=>))"
    rf"|(?!(?:{_STATEMENTS})\b)(?:[\w<>\[\],.:*&]{{1,60}} ){{0,6}}"
    rf"\*?(\w{{1,80}})\([^;\n]{{0,300}}\)[\w ,:]{{0,80}}\{{$)",
    re.MULTILINE,
)
CALL = re.compile(r"\b([A-Za-z_]\w{3,79})\(")
IMPORT = re.compile(r"^(?:import |from \S+ import |#include |use \w|using \w|const .{1,80}require\()", re.MULTILINE)
HEADING = re.compile(r"^#{1,6} +(\S[^\n]{0,150})$", re.MULTILINE)
TYPE = re.compile(r"\b(?:class|interface|struct|enum|trait|impl)\b")
# A logger puts this before each line of a trace, as in `E/AndroidRuntime(9450):` or `[ERROR] :`.
_LOGGED = (
    r"(?:[^\n]{0,50}?(?:\b[EWIDV]/[\w. ]{1,40}(?:\( *\d+\))?:"
    r"|\[(?:ERROR|WARN)\](?:\[[^\]\n]{1,60}\])? *:?(?: +\w+:)?))?"
)
FRAME = re.compile(
    rf"^{_LOGGED}"
    r"""[ \t]*(?:at [\w$.<>/ \[\]-]{1,200}(?:\(.{0,300}\)|:\d+)|File "[^"\n]{1,300}", line \d+|#\d+ +(?:0x|pc )"""
    r"|\d+ +\S{1,100}[ \t]+0x[0-9a-f]+|\S{1,300}\.(?:go|rs|rb):\d+|from \S{1,300}:\d+)",
    re.MULTILINE,
)
TRACE_LINE = re.compile(
    rf"{_LOGGED}\s*"
    r"(?:Traceback \(most|Caused by:|\.\.\. \d+ more|During handling of|The above exception|goroutine \d|panic:|```"
    r"|[\w$.]{0,200}(?:Error|Exception)\b|Exception in thread|[\w/.*()]{1,200}\(.{0,200}\)$)"
)
"""A line that belongs to a trace when it stands beside one."""
ERROR = re.compile(
    r"[a-z](?:Error|Exception)\b|\b(?:ERROR|FATAL|SEVERE|SIG[A-Z]{3,4})\b"
    r"|(?i:\b(?:errors?|exceptions?|fail(?:s|ed|ure)|crash(?:e[sd])?|panic|timed out|segfault)\b)"
)
LOG = re.compile(r"^.{0,50}?(?:\b(?:ERROR|WARN(?:ING)?|FATAL|SEVERE)\b|\b[EW]/\w+)", re.MULTILINE)
ADVISORY = re.compile(r"\b(?:CVE-\d{4}-\d{4,7}|CWE-\d{1,4}|GHSA(?:-\w{4}){3})\b", re.IGNORECASE)
VULNERABILITY = re.compile(
    ADVISORY.pattern + r"|\b(?:vulnerab\w{2,7}|exploit\w{0,4}|attackers?|injection|xss|csrf|ssrf|bypass\w{0,3}|forged?"
    r"|buffer overflow|path traversal|remote code execution|privilege escalation|insecure|plain-?text)\b",
    re.IGNORECASE,
)
AUTHENTICATION = re.compile(
    r"\b(?:auth[nz]?|(?:un)?auth(?:enticat|ori[sz])\w{1,4}|oauth2?|jwt|saml|m?tls|passwords?|credentials?|secrets?"
    r"|permissions?|(?:access|session|bearer|api) (?:tokens?|keys?|cookies?))\b",
    re.IGNORECASE,
)
SYSTEM = re.compile(
    r"\b(?:architecture|overview|components?|services?|layers?|pipelines?|queues?|databases?|interfaces?"
    r"|depends on|talks to|consists of|publishes|consumes)\b|->|→",
    re.IGNORECASE,
)
