"""Show that a pool works: it lists every daemon, its nodes reach each other, and jobs run."""
