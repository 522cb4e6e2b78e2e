# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=sh
# Part of the postrm of each package that has an emulator for libvirt.

# Proxmox, OpenStack and Incus look for QEMU here, so an operator may have linked these to the emulator.
may_be_named() {
    for link in /usr/bin/kvm /usr/local/bin/qemu-system-x86_64; do
        case $(readlink "$DPKG_ROOT$link") in
        "$1" | */"$1") return 0 ;;
        esac
    done
    [ -d "$DPKG_ROOT/etc/libvirt" ]
}

# leave_link NAME: replaces the removed emulator /usr/bin/NAME with a link to Debian's QEMU.
# libvirt cannot load a domain, snapshot or saved image whose emulator is missing. A saved image
# can be anywhere, so we cannot tell that none names this one.
leave_link() {
    if may_be_named "$1" && [ ! -e "$DPKG_ROOT/usr/bin/$1" ]; then
        ln -sfn qemu-system-x86_64 "$DPKG_ROOT/usr/bin/$1"
        echo "Leaving /usr/bin/$1 as a link to qemu-system-x86_64."
        echo "Delete it once no libvirt domain, snapshot or saved image names it."
    fi
}
