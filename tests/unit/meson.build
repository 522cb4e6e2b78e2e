# SPDX-License-Identifier: GPL-2.0-or-later
subdir('policy')
subdir('engine')
subdir('daemon')
subdir('ctl')
subdir('module')
subdir('agent')
subdir('bench')
subdir('lint')
