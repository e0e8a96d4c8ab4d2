"""BRIDGE"""

from fairdisco_hub.tables.groups import Banding  # noqa: F401  # BRIDGE
