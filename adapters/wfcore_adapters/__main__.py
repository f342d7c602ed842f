"""`python -m wfcore_adapters` is the `wfcore` command."""

from wfcore_adapters.cli import main

if __name__ == "__main__":
    main(prog_name="wfcore")
