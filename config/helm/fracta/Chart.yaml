apiVersion: v2
name: fracta
description: One hardened MCP gateway between any number of AI agents and their tools.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"  # From then on, a Job is marked as ended only once its pod has stopped.
