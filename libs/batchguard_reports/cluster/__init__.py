"""A cluster's present state, summed up by cluster, queue and user."""
