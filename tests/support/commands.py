import json

from click.testing import CliRunner

from replaygate.cli.main import main


class Commands:
    """Runs `replaygate` in this process, and checks its exit status unless `status` is None."""

    def __call__(self, *words, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, words)), input=input, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    def sql(self, query, *options):
        return json.loads(self("sql", query, "--format", "json", *options).stdout)
