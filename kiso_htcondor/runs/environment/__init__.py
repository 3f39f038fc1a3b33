"""A project's packages: declared on the laptop, resolved for the pool's systems, and delivered."""
