"""Output as lines, and the forms of line that tools keep for failures."""

from __future__ import annotations

from functools import lru_cache

from otelbridge.redaction.values import pattern

LONGEST_LINE = 300
# Every line that shows a failure holds one of these. Looking for them is far quicker than matching.
HINTS = (
    b"err|fail|fatal|exception|panic|traceback|not found|no such|denied|n fault|*** |** (|refused|no module"
    b"|not ok|dumped|not recognized|undefined ref|curl: (|e: unable|could not|.go:|issues|conflict (|] exp"
    b"|] unexp|rejected]|(http |go: cannot|reformatted|node.js v|no matches|halting vm|ms)\n"
).split(b"|")

# Names a cause, and is no program's own chatter
HARD_CAUSE = r"""(?x)
    (?!\S+_test\.go:)[^\s:(]++(?::[0-9]++(?::[0-9]++)?:?|\([0-9]++,[0-9]++\):)\ (?:-\ )?
        (?:fatal\ )?error(?:\ \w++|\[\w++\])?:[ ]
  | (?:vet:\ )?[^\s:]+\.go:[0-9]++:[0-9]++:\ \S | error\[E[0-9]++\]:\ | \[ERROR\]\ \S+\.(?:java|kt):\[
  | [\w./()-]++:(?:\w++:)?(?:[0-9]++:)?\ (?:.*[:\]]\ )?
        (?:command\ not\ found|syntax\ error\ near|No\ module\ named)
  | (?:/\w++/)*(?:ba|da|z)?sh:\ .*(?:not\ found$|[Ss]yntax\ error) | .*:\ undefined\ reference\ to
  | .*is\ not\ recognized\ as\ (?:an\ internal|the\ name|a\ name) | make(?:\[[0-9]++\])?:\ \*\*\*\ No\ rule
  | (?:.*\ )?(?:Segmentation\ fault|Aborted(?=\ ++\())(?:\ ++\(core\ dumped\).*|:\ 11)?$ | panic:\ \S
  | [0-9]++:[0-9]++\ ++error\ \ | ✘\ \[ERROR\]\ | ERR_PNPM_(?!RECURSIVE)\w++ | CONFLICT\ \([\w/ ]++\):[ ]
  | [^\s:]++:[0-9]++(?::[0-9]++)?\ error\ \S | (?:.*\})?gh:\ .*\(HTTP\ [45][0-9]{2}\)$
  | FAIL\ Required\ test\ coverage | !\ \[(?:remote\ )?rejected\]
  | \[[A-Z]++_[A-Z_]++\]\ (?:Could|Unexpected|Expected)
"""
# Names a cause, and may as well be logged by a test that passes
CAUSE = r"""(?x)
    (?:E\ ++|Uncaught\ |Caused\ by:\ |Exception\ in\ thread\ "[^"]*+"\ |\[error\]\ \S++\ )?
        (?:[\w$]++\.)*(?:[A-Z][\w$]*)?(?:Error|Exception)(?:\ \[\w++\])?:\ ++[^\s{(]
  | (?:error|fatal|fatal\ error|FATAL|FATAL\ ERROR|ERROR)(?:\[[\w-]++\]|\ [A-Z]*+[0-9]++
        (?:\ \(\w++\))?)?:\ ++\S
  | [\w./()-]++:\ (?:error|fatal):\ | psql:.*\ (?:ERROR|FATAL):[ ]
  | (?:jq:\ )?parse\ error:\ | curl:\ \([0-9]++\)
  | [\w./()-]++:(?:\w++:)?(?:[0-9]++:)?\ (?:.*[:\]]\ )?
        (?:[Nn]o\ such\ file\ or\ directory|[Pp]ermission\ denied|Connection\ refused)
  | thread\ '[^']*+'\ (?:\([0-9]++\)\ )?panicked | \*\*\ \([\w.]++\)\  | E:\ (?:Unable|Could\ not|Failed)
  | (?:zsh|\(eval\)):[0-9]++:\ (?:no\ matches\ found|parse\ error) | jq:\ error\b
  | (?:GraphQL|HTTP\ [45][0-9]{2}):\ .*(?:Could\ not|[Nn]ot\ [Ff]ound|[Ff]ailed|denied)
  | [A-Z]\w++-[A-Z]\w++\ ?:\ .*(?:[Cc]annot\ find|denied|[Cc]ould\ not)
  | gh:\ .*\(HTTP\ [45] | go:\ (?:cannot|go\.mod\ file\ not) | failed\ to\ [a-z][^:]{1,60}+:\ \S
"""
# A tool's closing word that something failed. It does not say what.
SUMMARY = r"""(?x)
    (?:=++\ |Tests?:?\ ++|Test\ (?:Suites:|Files)\ ++)?[1-9][0-9]*+\ (?:failed|failing|errors?\ in\ [0-9])
        (?:$|[,.0-9]|\ in\ |\ [|(=])
  | [1-9][0-9]*+\ (?:fail|tests?\ failed:|issues:)$ | [\#\u2139]\ fail\ [1-9] | FAILED\ \(\w++=
  | FAIL(?:$|\t) | test\ result:\ FAILED | ERR_PNPM_RECURSIVE | husky\ -\ .*\ failed
  | (?:[0-9]++\ (?:doctests?|propert(?:y|ies)|features?|tests?|examples?),\ )+[1-9][0-9]*+\ failures?
  | Total\ errors:\ (?P<all>[1-9][0-9]*+),\ Skipped:\ (?!(?P=all),) | Halting\ VM\ with\ exit\ status\ [1-9]
  | [0-9]++%\ tests\ passed,\ [1-9] | Errors\ while\ running\ CTest
  | (?:\[ERROR\]\ )?Tests\ run:.*\ (?:Failures|Errors):\ [1-9]
  | (?:\[\w++\]\ )?BUILD\ FAIL(?:ED|URE) | (?:✗\ )?(?:Build|Compilation)\ (?:failed|FAILED)\b
  | Failed\ to\ compile | FAILURE:\ Build | error\ during\ build:
  | \[ERROR\]\ (?:Failed\ to\ execute\ goal.*(?:test\ failures|Compilation)
        |COMPILATION|->|\[Help|Please\ refer|To\ see|Re-run|For\ more)
  | Found\ [1-9][0-9]*+\ errors?(?:\.$|\ in\ |\ \((?![0-9]++\ fixed,\ 0))
  | [1-9][0-9]*+\ errors?(?:\ generated\.)?$
  | [1-9][0-9]*+\ errors?,\ [0-9]++\ warnings? | ✖\ [0-9]++\ problems?\ \([1-9]
  | \u00d7\ Some\ \w++\ were\ emitted
  | \[warn\]\ Code\ style\ issues | [1-9][0-9]*+\ files?\ would\ be\ reformatted
  | npm\ (?:ERR!|error)\ (?:code|errno|syscall|path|A\ complete|Lifecycle|command|workspace|location)
  | g?make(?:\[[0-9]++\])?:\ \*\*\*\ (?!No\ rule) | ELIFECYCLE\  | error\ Command\ failed
  | \[[\w:-]++\]\ ERROR\ task\ failed | collect2:\ error | Node\.js\ v[0-9.]++$ | Automatic\ merge\ failed
  | error:\ (?:script\ "|could\ not\ (?:compile|apply)|aborting\ due|
        (?:doc)?test\ failed|failed\ to\ push\ some)
"""
# One test failed.
FAILED_TEST = r"""(?x)
    (?:FAILED|ERROR)\ \S+(?:::|\.py)\S*+(?:\ -\ |$) | \S++::\S++\ FAILED | ---\ FAIL:\  | FAIL\ ++\S
  | (?:FAIL|ERROR):\ \w++\ \( | .*\ \.\.\.\ (?:FAILED|FAIL|ERROR)$ | \(fail\)\  | not\ ok\ [0-9](?!.*\#\ TODO)
  | [✖✕]\ .*[0-9]\ ?ms\)$ | =++\ (?:FAILURES|ERRORS)\ = | .*<<<\ (?:FAILURE|ERROR)! | \S++\ >\ .*\ FAILED$
  | .*\*\*\*Failed\  | npm\ (?:ERR!|error)\ | >\ Task\ \S++\ FAILED
"""
# A wrapper's word that something below it failed
BANNER = r"""(?x)
    ELIFECYCLE | ERR_PNPM_RECURSIVE | error:\ (?:script\ "|Recipe\ ) | error\ Command\ failed
  | Exit\ status\ [0-9]
  | g?make(?:\[[0-9]++\])?:\ \*\*\*\ (?!No\ rule)
  | (?:\[[\w:-]++\]\ )?ERROR\ ++(?:task\ failed|run\ failed|command\ )
  | husky\ -\  | \[FAILED\]\  | task:\ Failed\ to\ run | lerna\ ERR! | Node\.js\ v[0-9.]++$ | /\S+:$
  | npm\ (?:ERR!|error)\ (?:code|errno|syscall|path|A\ complete|Lifecycle|command|workspace|location)
  | FAIL(?:$|\t.*\[setup\ failed\]) | Command\ failed\ with\ exit
  | .*exited\ with\ (?:code|status)\ [0-9]++\.?$
"""
# What follows an error: advice, usage and stack frames
ASIDE = r"""(?x)
    (?i:hint|help|note|tip|usage|info):
  | (?:mise\ ERROR\ )?(?:Run|Try|See|Use|Visit)\ .*(?:--help|\ for\ |https?:)
  | For\ (?:more|further|full)\  | Did\ you\ mean | at\ .*[:(] | File\ ".*",\ line\  | from\ \S++:[0-9]++:in
  | \(\w++\ [0-9.]++\)\ \S++:[0-9] | \+\ (?:CategoryInfo|FullyQualifiedErrorId|~) | At\ line:[0-9]
  | Shell\ cwd\ was\ reset | Finished\ in\ [0-9] | --?[\w-]++[ ,=]
"""
# A hook's or a policy's, which prints no exit code
REFUSAL = r"""(?x)
    (?:Hook\ )?PreToolUse:\S*+[ ]
  | (?i:(?:[\w-]++\ ){0,3}(?:refused|blocked|rejected|denied)(?:\ by\ [\w -]{1,30}+)?:\ \S)
"""
# Never the error, whatever words it holds
CHATTER = r"""(?x)
    \(pass\) | [✓✔√] | ---\ (?:PASS|SKIP) | ===\ [A-Z]++\  | ok\b | PASS | .*\ (?:PASSED|\.\.\.\ ok$)
  | \$\  | >[ ]
  | .*\b(?:INFO|DEBUG|TRACE|WARN|WARNING|level=(?:info|debug|warn\w*+))\b | (?i:(?:npm\ )?warn|hint|note|help)
  | [0-9]++\ (?:pass|fail|errors) | [0-9 ]*+[|│] | at\  | [\w.]++\(["'] | (?:create|delete)\ mode
  | \[\S++\ [0-9a-f]{7,}+\]
"""

# Each opens with one character, which a search can skip to.
_TERMINAL = r"""(?x)[\x00-\x08\x0b-\x1f\x7f-\x9f<](?:
    (?<=\x1b)(?:\[[0-?]*+[ -/]*+[@-~]? | \][^\x07\x1b\n]*+\x07? | [ -/]*+[0-~]?)
  | (?<!<) | /?tool_use_error>
)"""
# What mise, turbo and act put before each line of a task
_TASK = r"\n(?:\[[\w-]++[:/][\w:/ -]{1,40}+\] (?: *+\| )?|[@\w/-]++:(?:test|build|lint|typecheck): )"


@lru_cache(maxsize=4096)
def is_like(line: str, source: str) -> bool:
    return pattern(source).match(line.lstrip()) is not None


def ends(output: str, head: int, tail: int) -> str:
    """Tools say what went wrong first or last."""
    if len(output) <= head + tail:
        return output
    first, last = output[:head], output[-tail:]
    return f"{first[: first.rfind(chr(10)) + 1] or first}\n{last.partition(chr(10))[2]}"


def lines_of(text: str) -> list[str]:
    """Those with text in them, with their indents and without terminal escapes."""
    text = pattern(_TASK).sub("\n", "\n" + pattern(_TERMINAL).sub("", text.replace("\r", "\n")))
    return [line for whole in text.split("\n") if (line := whole[: LONGEST_LINE * 2].rstrip())]
