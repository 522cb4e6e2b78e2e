# SPDX-License-Identifier: GPL-2.0-or-later

activate = executable('activate', 'activate.c')

# These run in an initramfs, so they are static, which rules sanitizers out.
if get_option('b_sanitize') == 'none'
  foreach name : [
    'collapser', 'fragmenter', 'grower', 'hog', 'hostprobe', 'kexec', 'locate',
    'picker', 'sharer', 'splitter', 'staller', 'timing', 'vmm',
  ]
    executable(name, name + '.c', 'pagemap.c', 'reads.c',
      dependencies: dependency('threads'),
      link_args: '-static',
    )
  endforeach
  executable('workload',
    'workload/loops.c', 'workload/main.c', 'workload/pins.c',
    'workload/region.c', 'workload/report.c', 'pagemap.c', 'reads.c',
    dependencies: dependency('threads'),
    link_args: '-static',
  )
endif
