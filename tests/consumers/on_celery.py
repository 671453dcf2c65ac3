import sys

from celery import Celery
from job import BROKER, JOBS, work

app = Celery("on_celery", broker=BROKER)
app.conf.broker_transport_options = {"visibility_timeout": 3}
task = app.task(name="work", autoretry_for=(RuntimeError,), default_retry_delay=0.1)(work)

if sys.argv[1] == "produce":
    for number in range(JOBS):
        task.delay(number)
else:
    app.worker_main(["worker", "--concurrency=1", "--prefetch-multiplier=1"])
