"""Metrics, traces and logs. Nothing here opens a port or sends anything unless a setting says where."""
