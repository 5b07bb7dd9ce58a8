"""The `kscout` command."""
