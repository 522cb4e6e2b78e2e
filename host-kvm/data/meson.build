# SPDX-License-Identifier: GPL-2.0-or-later
foreach service : [
  'virtio-hugepaged.service.in',
  'virtio-hugepage-attach.service.in',
  'virtio-hugepage-observer@.service.in',
]
  configure_file(
    input: service,
    output: '@BASENAME@',
    configuration: {
      'bindir': prefix / get_option('bindir'),
      'sbindir': prefix / get_option('sbindir'),
    },
    install_dir: unit_dir,
  )
endforeach
install_data('virtio-hugepaged.socket', 'virtio-hugepaged-admin.socket',
  'virtio-hugepage-observer.socket',
  install_dir: unit_dir,
)
foreach kind : ['sysusers', 'tmpfiles']
  install_data(kind + '.conf',
    rename: 'virtio-hugepage.conf',
    install_dir: 'lib' / kind + '.d',
  )
endforeach

# The sample stays out of /etc, so that installing never replaces settings.
install_emptydir(config_dir / 'virtio-hugepaged.conf.d')
install_data('alerts.yml', 'dashboard.json', 'virtio-hugepaged.conf',
  install_dir: data_dir / 'virtio-hugepage',
)
install_data('hugepagectl.bash',
  rename: 'hugepagectl',
  install_dir: data_dir / 'bash-completion/completions',
)
install_man('hugepagectl.1', 'virtio-hugepage-attach.1', 'virtio-hugepage-run.1',
  'virtio-hugepaged.conf.5', 'virtio-hugepaged.8')
