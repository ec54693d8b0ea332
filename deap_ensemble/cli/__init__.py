"""The `deap-ensemble` command. Slow libraries are imported only by the functions that use them."""

import io
import sys
from typing import Any

import click

from .fit import fit
from .predict import predict
from .study import study


class _OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`; click ends quietly
            raise
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from None  # without the usage text
        except (ValueError, OSError, MemoryError) as error:
            message = " ".join(str(error).splitlines()) or "out of memory"
            raise click.ClickException(message) from None


@click.group(cls=_OneLineErrors, commands=[fit, predict, study])
def main() -> None:
    """Fit ensembles of genetic programming to tables, and predict with them."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot show must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
