# SPDX-License-Identifier: GPL-2.0-or-later

# What the guest's agent decides with
guest_policy = files(
  'eager.c',
  'mapping.c',
  'profile.c',
  'queue.c',
  'record.c',
  'reserve.c',
  'rules.c',
  'split.c',
  'supply.c',
  'tracker.c',
  'verdict.c',
)
