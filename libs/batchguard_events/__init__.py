"""The wire contract between the services, and with anyone who subscribes to them."""
