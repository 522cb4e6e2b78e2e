# SPDX-License-Identifier: GPL-2.0-or-later
"""What runs in the guests, and the scenarios that are made of it."""
