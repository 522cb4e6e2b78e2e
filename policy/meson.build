# SPDX-License-Identifier: GPL-2.0-or-later

subdir('host')
subdir('share')
subdir('guest')

# These three serve both the host and the guest.
policy_lib = static_library('policy',
  'estimator.c',
  'pace.c',
  'threshold.c',
  host_policy + share_policy + guest_policy,
  dependencies: wire_dep,
)
policy_dep = declare_dependency(
  link_with: policy_lib,
  dependencies: wire_dep,
)
