# SPDX-License-Identifier: GPL-2.0-or-later
# "scripts/build-packages rpm" builds this. It uses none of a distribution's macros for meson or
# systemd, so that it makes the same packages with any rpmbuild.

%global units /usr/lib/systemd/system
%global module /usr/src/%{name}-%{version}
%global sockets virtio-hugepaged.socket virtio-hugepaged-admin.socket virtio-hugepage-observer.socket
%global emulator %{_bindir}/virtio-hugepage-run-qemu-system-x86_64
# The launcher's library is private, and only ever preloaded.
%global __provides_exclude_from ^%{_libdir}/%{name}/
# No test covers a build with link-time optimization.
%global _lto_cflags %{nil}

Name:           virtio-hugepage
Version:        0.3.0
Release:        1%{?dist}
Summary:        Aligned huge pages for KVM guests
License:        GPL-2.0-or-later AND BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  pkgconfig(glib-2.0) >= 2.68
BuildRequires:  pkgconfig(json-glib-1.0) >= 1.6
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.71
BuildRequires:  pkgconfig(libsystemd)

%description
virtio-hugepage aligns a guest's transparent huge pages with the host's, so that
the CPU can cache 2 MiB translations while memory stays overcommitted.

%package host
Summary:        Aligned huge pages for KVM guests - host tools
Requires:       glib2 >= 2.68
Requires:       systemd
# The unit reloads with /bin/kill.
Requires:       util-linux

%description host
This package holds virtio-hugepaged, which shares the host's huge pages among
virtual machines; hugepagectl, which shows and explains their state;
virtio-hugepage-attach, which repairs running virtual machines; and
virtio-hugepage-run, which does the host's part on an unmodified QEMU.

%package guest
Summary:        Aligned huge pages for KVM guests - guest agent
Requires:       %{name}-dkms = %{version}-%{release}
Requires:       glib2 >= 2.68
Requires:       systemd-udev
Requires:       util-linux

%description guest
Install this package in the guest. It holds the agent, which promotes and splits
the guest's huge pages, and starts when the device or its port appears.

%package dkms
Summary:        Aligned huge pages for KVM guests - guest driver source
License:        GPL-2.0-only AND BSD-3-Clause
BuildArch:      noarch
Requires:       dkms
# Without it, DKMS makes no key and leaves the module unsigned.
Requires:       openssl

%description dkms
This package holds the source of the guest's driver. DKMS builds it for each
kernel whose headers are installed, and it loads when the device appears.

%prep
%setup -q

%build
%{?set_build_flags}
# A dynamic agent needs no static libraries, which Enterprise Linux supports only in part.
meson setup obj --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} --sbindir=%{_sbindir} \
    --sysconfdir=%{_sysconfdir} -Db_pie=true -Dstatic_agent=false -Dtests=disabled
meson compile -C obj -j %{_smp_build_ncpus}

%install
meson install -C obj --no-rebuild --destdir %{buildroot}
mkdir -p %{buildroot}%{module}
cp -r guest-driver/module/* include/*.h %{buildroot}%{module}
sed 's/#MODULE_VERSION#/%{version}/' guest-driver/dkms.conf >%{buildroot}%{module}/dkms.conf

%post host
systemd-sysusers virtio-hugepage.conf || :
systemd-tmpfiles --create virtio-hugepage.conf || :
if [ "$1" = 1 ]; then
    systemctl --no-reload --quiet enable %{sockets} virtio-hugepaged.service || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" = 1 ]; then
        systemctl start %{sockets} virtio-hugepaged.service || :
    else
        systemctl try-restart virtio-hugepaged.service virtio-hugepage-attach.service || :
    fi
fi

%preun host
if [ "$1" = 0 ]; then
    set -- virtio-hugepage-attach.service %{sockets} virtio-hugepaged.service
    systemctl --no-reload --quiet disable "$@" || :
    [ ! -d /run/systemd/system ] || systemctl stop "$@" || :
fi

%postun host
# libvirt cannot load a domain, snapshot or saved image whose emulator is missing.
if [ "$1" = 0 ] && [ -d /etc/libvirt ] && [ -e %{_bindir}/qemu-system-x86_64 ]; then
    ln -sfn qemu-system-x86_64 %{emulator}
fi

%post guest
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart virtio-hugepage-agent.service virtio-hugepage-relay.service || :
    udevadm control --reload || :
fi

%posttrans guest
# A device that is there already appears once more, so that no reboot is needed.
if [ -S /run/udev/control ]; then
    udevadm trigger --action=add --subsystem-match=virtio --attr-match=device=0x0039 || :
    udevadm trigger --action=add --subsystem-match=misc --sysname-match=virtio-hugepage || :
    udevadm trigger --action=add --subsystem-match=virtio-ports --attr-match=name=org.virtio-hugepage.0 || :
fi

%preun guest
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop virtio-hugepage-agent.service virtio-hugepage-relay.service || :
fi

%posttrans dkms
# This runs after the old package's preun, which would undo it if both have the same version.
dkms add %{name}/%{version} || :
for headers in /lib/modules/*/build; do
    [ ! -d "$headers" ] || dkms install %{name}/%{version} -k "$(basename "$(dirname "$headers")")" || :
done

%preun dkms
dkms remove %{name}/%{version} --all || :

%files host
%license LICENSES/GPL-2.0-or-later.txt LICENSES/BSD-3-Clause.txt
%doc CHANGELOG.md docs
%dir %{_sysconfdir}/%{name}
%dir %{_sysconfdir}/%{name}/virtio-hugepaged.conf.d
%{_bindir}/hugepagectl
%{_bindir}/virtio-hugepage-attach
%{_bindir}/virtio-hugepage-run
%{emulator}
%{_sbindir}/virtio-hugepage-observer
%{_sbindir}/virtio-hugepaged
%{_libdir}/%{name}
%{units}/virtio-hugepage-attach.service
%{units}/virtio-hugepage-observer*
%{units}/virtio-hugepaged*
/usr/lib/sysusers.d/%{name}.conf
/usr/lib/tmpfiles.d/%{name}.conf
%{_datadir}/bash-completion/completions/hugepagectl
%{_datadir}/%{name}
%exclude %{_datadir}/%{name}/agent.conf
%{_mandir}/man1/*
%{_mandir}/man[58]/virtio-hugepaged.*

%files guest
%license LICENSES/GPL-2.0-or-later.txt LICENSES/BSD-3-Clause.txt
%{_sbindir}/virtio-hugepage-agent
%{units}/virtio-hugepage-agent.service
%{units}/virtio-hugepage-relay.service
/usr/lib/udev/rules.d/70-%{name}.rules
%dir %{_datadir}/%{name}
%{_datadir}/%{name}/agent.conf
%{_mandir}/man8/virtio-hugepage-agent.*

%files dkms
%license LICENSES/GPL-2.0-only.txt LICENSES/BSD-3-Clause.txt
%{module}
