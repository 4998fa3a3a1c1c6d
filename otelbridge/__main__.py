"""The `otelbridge` command."""


def main() -> None:
    from otelbridge.cli import otelbridge

    otelbridge(prog_name="otelbridge")


if __name__ == "__main__":
    main()
