# SPDX-License-Identifier: GPL-2.0-or-later
"""The real libvirt, from the build tree or from our packages."""
