# SPDX-License-Identifier: GPL-2.0-or-later

# What the guest's agent decides with
guest_policy = files(
  'eager.c',
  'mapping.c',
  'profile.c',
  'queue.c',
  'record.c',
  'settings.c',
  'stock.c',
  'supply.c',
  'text.c',
  'tracker.c',
  'verdict.c',
)
