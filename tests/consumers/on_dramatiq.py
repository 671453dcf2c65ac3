import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from job import BROKER, JOBS, work

broker = RedisBroker(url=BROKER, heartbeat_timeout=3000, maintenance_chance=500_000)
dramatiq.set_broker(broker)
actor = dramatiq.actor(work, min_backoff=100, max_backoff=200)

if sys.argv[1] == "produce":
    for number in range(JOBS):
        actor.send(number)
else:
    worker = dramatiq.Worker(broker, worker_threads=1)
    worker.start()
    sys.exit(worker.workers[0].join())
