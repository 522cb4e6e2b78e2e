# SPDX-License-Identifier: GPL-2.0-or-later

# Every build compiles these, so that they keep up. scripts/fuzz links them.
fuzz_sources = {
  'config': ['config.c'],
  'link': ['link.c', 'daemon-end.c', 'machine.c'],
  'port': ['port.c', 'machine.c'],
  'profile': ['profile.c'],
  'virtqueue': ['virtqueue.c', 'machine.c'],
}
fuzz_deps = [daemon_dep, agent_files_dep, fake_vm_dep, launcher_dep]
fuzz_parts = {}
foreach name, sources : fuzz_sources
  fuzz_parts += {name: [static_library('fuzz-' + name, sources, dependencies: fuzz_deps)]}
endforeach

qemu = get_option('fuzz_qemu')
if qemu == ''
  subdir_done()
endif

device = meson.project_source_root() / 'qemu-patches/src/hw/virtio/hugepage'
qemu_args = ['-isystem', qemu / 'src/linux-headers', '-isystem', qemu / 'obj/linux-headers']
# QEMU's headers set their own.
qemu_args += ['-UGLIB_VERSION_MIN_REQUIRED', '-UGLIB_VERSION_MAX_ALLOWED']
foreach folder : [device, 'obj', 'src', 'src/include', 'src/host/include/generic']
  qemu_args += '-iquote' + qemu / folder
endforeach

device_lib = static_library('fuzz-device',
  'device/device-end.c',
  'device/runtime.c',
  device / 'link.c',
  qemu / 'obj/trace/trace-hw_virtio_hugepage.c',
  # What no parser calls is left out, and with it the rest of QEMU.
  c_args: [qemu_args, '-ffunction-sections'],
  dependencies: fake_vm_dep,
  implicit_include_directories: false,
  override_options: ['warning_level=1'],
)

foreach name, parts : fuzz_parts
  executable('fuzz-' + name,
    link_whole: parts,
    link_with: device_lib,
    link_args: [
      '-fsanitize=fuzzer',
      '-Wl,--gc-sections,--wrap=g_get_monotonic_time,--wrap=g_random_int',
    ],
    dependencies: fuzz_deps,
  )
endforeach
