# SPDX-License-Identifier: GPL-2.0-or-later
"""Compares virtio-hugepage with its alternatives. See docs/internals/benchmark.md."""
