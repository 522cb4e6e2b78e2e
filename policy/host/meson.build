# SPDX-License-Identifier: GPL-2.0-or-later

# What the engine decides with. scripts/export-qemu-series reads this list too.
host_policy = files(
  'backing.c',
  'context.c',
  'finding.c',
  'gaps.c',
  'judge.c',
  'level.c',
  'merge-ranges.c',
  'merge-rules.c',
  'obstacle.c',
  'outcome.c',
  'plan.c',
  'report.c',
  'scan-rules.c',
  'shortlist.c',
  'state.c',
)
