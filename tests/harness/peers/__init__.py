# SPDX-License-Identifier: GPL-2.0-or-later
"""The other end of each protocol: the real daemon, and stand-ins for each part."""
