# SPDX-License-Identifier: GPL-2.0-or-later

# What the device decides with. These are also built in QEMU's tree.
device_policy = files(
  'backing.c',
  'estimator.c',
  'frame.c',
  'merge-ranges.c',
  'pace.c',
  'plan.c',
  'state.c',
  'threshold.c',
)

subdir('share')
subdir('guest')

policy_lib = static_library('policy', device_policy + share_policy + guest_policy,
  dependencies: wire_dep,
)
policy_dep = declare_dependency(
  link_with: policy_lib,
  include_directories: '.',
  dependencies: wire_dep,
)
