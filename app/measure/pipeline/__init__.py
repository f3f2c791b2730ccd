"""The work around inference: a plan that the server can check, and the loop that carries it out."""
