"""The `otelbridge` command."""

import sys


def main() -> None:
    # An agent waits for its hook, so that goes around the command line's libraries.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"}.intersection(sys.argv):
        from otelbridge.live.hooks.entry import hook

        hook(sys.argv[2:])
        return
    from otelbridge.cli import otelbridge

    otelbridge(prog_name="otelbridge")


if __name__ == "__main__":
    main()
