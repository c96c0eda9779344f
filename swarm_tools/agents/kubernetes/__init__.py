"""Runs turns as Kubernetes Jobs. Files and output pass through a volume that the gateway also mounts."""
