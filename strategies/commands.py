from strategies.cli.running import replay, run
from strategies.cli.schedule import schedule
from strategies.cli.strategy import strategy

COMMANDS = [run, replay, strategy, schedule]
