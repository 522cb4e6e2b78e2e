# SPDX-License-Identifier: GPL-2.0-or-later
"""Paths, waiting and channels. It uses nothing else of the harness."""
