"""Every engine on every problem, and what has changed since an earlier run."""
