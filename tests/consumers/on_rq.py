import sys

from job import BROKER, JOBS, work
from redis import Redis
from rq import Queue, Retry, Worker

# With one queue it takes jobs by BLMOVE, which the gateway only passes on.
queues = [Queue(name, connection=Redis.from_url(BROKER)) for name in ("high", "default")]

if sys.argv[1] == "produce":
    for number in range(JOBS):
        queues[1].enqueue(work, number, retry=Retry(max=3))
else:
    Worker(queues, connection=Redis.from_url(BROKER)).work()
