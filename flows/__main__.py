"""`python -m prefect_kscout.flows` is the `kscout` command."""

from prefect_kscout.flows.cli.commands import main

if __name__ == "__main__":
    raise SystemExit(main())
