# SPDX-License-Identifier: GPL-2.0-or-later
config_dir = get_option('prefix') / get_option('sysconfdir') / 'virtio-hugepage'

subdir('common')
subdir('observer')
subdir('daemon')
subdir('ctl')
subdir('launcher')
subdir('data')
install_subdir('selinux', install_dir: get_option('datadir') / 'virtio-hugepage')
