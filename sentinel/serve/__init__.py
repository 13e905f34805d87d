"""What people and other programs read: /metrics and the API."""
