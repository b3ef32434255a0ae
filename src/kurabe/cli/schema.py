"""`kurabe schema`."""

import click


@click.command("schema")
@click.argument("kind", type=click.Choice(["experiment", "cases"]))
def command(kind: str) -> None:
    """Print a JSON Schema of experiment files or files of cases, for editors."""
    from kurabe.cli import output
    from kurabe.config.schemas import cases_schema, experiment_schema

    output.print_json(experiment_schema() if kind == "experiment" else cases_schema())
