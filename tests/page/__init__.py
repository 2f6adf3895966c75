"""Tests of the HTTP listener, its subcommands and the web page."""
