"""The client of RabbitMQ's streams and exchanges."""
