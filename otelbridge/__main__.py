"""The `otelbridge` command."""

import sys


def main() -> None:
    # An agent waits for its hook, so that goes around the command line's libraries.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"}.intersection(sys.argv):
        from otelbridge.live.hooks.entry import hook

        hook(sys.argv[2:])
        return
    import gc

    if sys.argv[1:2] in (["replay"], ["report"], ["check"], ["sessions"], ["usage"], ["blame"]):
        # Spans make no cycles, and looking for them is slow. Sessions do, so not where a command runs on.
        gc.set_threshold(100_000)
    from otelbridge.cli import otelbridge

    try:
        otelbridge(prog_name="otelbridge")
    finally:
        gc.freeze()  # skips the last collection, at exit


if __name__ == "__main__":
    main()
