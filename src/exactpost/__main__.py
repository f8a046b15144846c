"""`python -m exactpost` is the `exactpost` command."""

from exactpost.comparisons.cli import main

if __name__ == "__main__":
    main()
