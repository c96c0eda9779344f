from gateway.toolkit.feature import Feature, Job
from strategies.staging.stager import staging, stop_idle_workers

feature = Feature(services=[staging], jobs=[Job(60, stop_idle_workers, everywhere=True)])
