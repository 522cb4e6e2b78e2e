# SPDX-License-Identifier: GPL-2.0-or-later
subdir('common')
subdir('observer')
subdir('daemon')
subdir('ctl')
subdir('launcher')
subdir('data')
install_subdir('selinux', install_dir: get_option('datadir') / 'virtio-hugepage')
