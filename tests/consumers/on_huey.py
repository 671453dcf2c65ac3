import sys

from huey import RedisHuey
from job import BROKER, JOBS, work

huey = RedisHuey("jobs", url=BROKER)
task = huey.task(retries=3)(work)

if sys.argv[1] == "produce":
    for number in range(JOBS):
        task(number)
else:
    huey.create_consumer().run()
