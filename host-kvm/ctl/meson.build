# SPDX-License-Identifier: GPL-2.0-or-later
ctl_lib = static_library('ctl',
  'check-kernel.c',
  'check-overcommit.c',
  'check-vms.c',
  'checks.c',
  'client.c',
  'detail.c',
  'doctor.c',
  'exam.c',
  'fixes.c',
  'frames.c',
  'output.c',
  'picture.c',
  'settings.c',
  'status.c',
  'survey.c',
  'worth.c',
  dependencies: common_dep,
)
ctl_dep = declare_dependency(
  link_with: ctl_lib,
  include_directories: '.',
  dependencies: common_dep,
)

ctl = executable('hugepagectl', 'main.c', dependencies: ctl_dep, install: true)
