"""A queue that must hand out each element only once, which the `total-queue` model does not demand.

Run it as `exact_queue.py generate` or `exact_queue.py check`.
"""

import json
import sys


def generate() -> None:
    for line in sys.stdin:
        question = json.loads(line)
        request: object
        if question["phase"] == "final":
            request = [{"f": "drain", "key": "queue"}]
        elif question["random"] % 2:
            request = {"f": "enqueue", "key": "queue", "value": question["unique"]}
        else:
            request = {"f": "dequeue", "key": "queue"}
        print(json.dumps(request), flush=True)


def check() -> None:
    first_taken: dict[int, int] = {}
    anomalies = []
    for event in map(json.loads, sys.stdin):
        if event["type"] != "ok" or event["f"] == "enqueue" or event["value"] is None:
            continue
        for element in event["value"] if event["f"] == "drain" else [event["value"]]:
            first = first_taken.setdefault(element, event["index"])
            if first != event["index"]:
                words = f"Element {element} came out twice."
                anomalies.append({"kind": "duplicate-element", "explanation": words, "ops": [first, event["index"]]})
    print(json.dumps({"verdict": "invalid" if anomalies else "valid", "anomalies": anomalies[:20]}))


if __name__ == "__main__":
    {"generate": generate, "check": check}[sys.argv[1]]()
