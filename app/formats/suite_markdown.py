"""A suite as one comment for a pull request: its table, and then the reports that did not pass."""

from app.formats.markdown import MOST_BYTES, escaped, markdown, table
from app.formats.numbers import false_alarms
from app.formats.sections import OUTCOMES
from benchd.suites import Cell, Suite

_MARKS = {False: "\u274c", None: "\u2754", True: "\u2705"}
_TABLE_BYTES = MOST_BYTES // 2
_LONGEST_SUMMARY = 3000


def _cell(cell: Cell | None) -> str:
    if not cell:
        return ""
    return f"{_MARKS[cell.passed]} " + (
        f"**{escaped(cell.words)}**" if cell.passed is False else escaped(cell.words)
    )


def suite_markdown(suite: Suite) -> str:
    header, rows = ["Model", *(escaped(pool, 40) for pool in suite.pools)], []
    room = _TABLE_BYTES - sum(len(each.encode()) + 10 for each in header)
    for row in suite.rows:
        line = [escaped(row.name), *map(_cell, row.cells)]
        if (room := room - sum(len(each.encode()) + 3 for each in line)) < 0:
            break
        rows.append(line)
    about = [f"Suite {suite.id}", *(f"{key}={value}" for key, value in suite.tags.items())]
    blocks = [
        f"## benchd: {escaped(suite.name)}: {OUTCOMES[suite.passed]}",
        f"{escaped(suite.summary, _LONGEST_SUMMARY)}.",
        table(header, rows, len(suite.rows) - len(rows), align="---"),
        escaped(f"{false_alarms(suite)} {', '.join(about)}", _LONGEST_SUMMARY),
    ]
    text = "\n\n".join(blocks) + "\n"
    if failing := [each for each in suite.worst_first() if each.status.finished and not each.passed]:
        details = markdown(failing, MOST_BYTES - len(text.encode()) - 100)
        text += f"\n<details><summary>Details</summary>\n\n{details}\n</details>\n"
    return text
