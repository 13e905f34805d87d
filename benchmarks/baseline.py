"""The script that a user would write instead: paho, json, and three river models for each series.

    python benchmarks/baseline.py PORT [--decode-only | --count-only]

With --decode-only it has no models and decodes with msgspec, which shows what paho leaves to be gained.
With --count-only its callback does nothing but count each message as a point.
It answers each line of its input: an empty one with the count of points, an entity with whether it has alerted.
"""

import json
import math
import sys
import threading

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


class RiverDetector:
    decode = staticmethod(json.loads)

    def __init__(self):
        from river import anomaly, cluster, linear_model

        # With no grace period the scorer does its whole work from the start, so a few samples make it warm.
        self.new_models = lambda: (
            linear_model.LinearRegression(),
            anomaly.GaussianScorer(grace_period=0),
            cluster.KMeans(seed=1),
        )
        self.models = {}
        self.alerted = set()

    def take(self, entity, time, fields):
        hour_angle = 2 * math.pi * time / 86_400
        features = {"sin": math.sin(hour_angle), "cos": math.cos(hour_angle)}
        for name, value in fields.items():
            if (entity, name) not in self.models:
                self.models[entity, name] = self.new_models()
            regression, gaussian, kmeans = self.models[entity, name]
            residual = value - regression.predict_one(features)
            if gaussian.score_one(None, residual) > 0.99999:
                self.alerted.add(entity)
            else:
                self.alerted.discard(entity)
            regression.learn_one(features, value)
            gaussian.learn_one(None, residual)
            kmeans.learn_one({"value": value})


class NoDetector:
    decode = staticmethod(msgspec.json.decode)
    alerted = ()

    def take(self, entity, time, fields):
        pass


def main(port, *flags):
    detector = NoDetector() if flags else RiverDetector()
    subscribed, points = threading.Event(), 0

    def on_message(_, __, message):
        nonlocal points
        body, entity = detector.decode(message.payload), message.topic.removeprefix("metrics/")
        for reading in body if isinstance(body, list) else [body]:
            detector.take(entity, reading.pop("time"), reading)
            points += len(reading)

    def count(_, __, ___):
        nonlocal points
        points += 1

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = count if "--count-only" in flags else on_message
    client.connect("127.0.0.1", int(port))
    client.loop_start()
    subscribed.wait()
    for line in sys.stdin:
        print(int(line.strip() in detector.alerted) if line.strip() else points, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
