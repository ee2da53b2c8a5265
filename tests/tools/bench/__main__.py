"""`scripts/bench [PART...]`: every figure in docs/speed.md, each beside its floor in the same run."""

import sys

from .agents import footprint, hcom, remote, supervision, wake
from .backlog import backlog, long_backlog
from .commands import bridge, commands, large, teams, worktrees
from .dashboards import dashboards
from .trees import landing, listing, ready

PARTS = [backlog, long_backlog, landing, ready, listing, worktrees, commands, teams, large, bridge, dashboards]
PARTS += [wake, hcom, supervision, remote, footprint]

for part in PARTS:
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        part()
