# SPDX-License-Identifier: GPL-2.0-or-later

# What the engine decides with. QEMU's tree has its own list of these.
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
