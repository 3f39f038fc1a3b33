"""What the layers above the sites know of a rehearsal."""

# A key of its nodes' settings: the `cpus` and `memory_mb` that they are to offer.
REHEARSED = "rehearsed"
MORE_MEMORY = (
    "Give the engine more memory (in Docker Desktop's settings, or with `colima start --memory` or "
    "`podman machine set --memory`)"
)
