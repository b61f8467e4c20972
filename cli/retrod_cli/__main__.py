"""Run the `retrod` command as a process of its own."""

import sys

from retrod_cli.startup_tuning import tune_process


def run() -> None:
    tune_process(sys.argv[1:])
    from retrod_cli.main import main  # Only now, since the tuning speeds up imports.

    main(prog_name="retrod")


if __name__ == "__main__":
    run()
