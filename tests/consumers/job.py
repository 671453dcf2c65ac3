"""The job that every framework runs. It keeps its records straight in Redis."""

import os

import redis

BROKER = os.environ["BROKER"]
JOBS = 30
records = redis.Redis.from_url(os.environ["RECORDS"], socket_timeout=None)


def work(number):
    is_first = records.hincrby("starts", number, 1) == 1
    if is_first and number % 10 == 0 and number > 0:
        # The test kills something while this job is in hand.
        records.blpop(f"gate:{number}")
    if is_first and number % 5 == 3:
        raise RuntimeError("this job fails once")
    records.hincrby("done", number, 1)
