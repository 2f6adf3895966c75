# The stage tester requires this file, and reads nothing from it that Klamm needs.
debug: false
