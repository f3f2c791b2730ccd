"""The work before and after inference: a plan that the server can check, and the loop that runs it."""
