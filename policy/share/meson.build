# SPDX-License-Identifier: GPL-2.0-or-later

# What the daemon decides with
share_policy = files(
  'division.c',
  'donor.c',
  'fragmentation.c',
  'heat-map.c',
  'history.c',
  'next-step.c',
  'scarcity.c',
  'share.c',
  'steady.c',
  'steps.c',
  'trade.c',
)
