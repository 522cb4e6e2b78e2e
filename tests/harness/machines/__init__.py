# SPDX-License-Identifier: GPL-2.0-or-later
"""Hosts, QEMU processes and guests, and what their page tables show."""
