"""A small shop that traces itself, with each call's object and each object's collection.

    python3 examples/orders.py > orders.json

A call's `args` name its `class` and `object`, and an instant `collected` with the same keys marks
the object's end. Any tracer that writes those gets the same figures.
"""

import gc
import itertools
import json
import os
import sys
import threading
import time
import weakref
from types import FrameType


class Tracer:
    def __init__(self) -> None:
        self.records: list[dict[str, object]] = []
        self.numbers = itertools.count(1)
        self.objects: dict[int, dict[str, str]] = {}

    def record(self, phase: str, name: str, args: dict[str, str], category: str = "call") -> None:
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        moment = time.monotonic_ns() / 1000
        self.records.append(
            {"ph": phase, "name": name, "cat": category, "ts": moment, "args": args, **place}
        )

    def identity(self, target: object) -> dict[str, str]:
        if id(target) not in self.objects:
            number = str(next(self.numbers))
            self.objects[id(target)] = {"class": type(target).__name__, "object": number}
            weakref.finalize(target, self.on_collected, id(target)).atexit = False
        return self.objects[id(target)]

    def on_collected(self, address: int) -> None:
        self.record("i", "collected", self.objects.pop(address), "object")

    def on_collection(self, phase: str, _: dict[str, int]) -> None:
        self.record("B" if phase == "start" else "E", "collection", {}, "gc")

    def on_call(self, frame: FrameType, event: str, _: object) -> None:
        target = frame.f_locals.get("self")
        if event in ("call", "return") and isinstance(target, Traced):
            name = f"{type(target).__name__}.{frame.f_code.co_name}"
            self.record("B" if event == "call" else "E", name, self.identity(target))


class Traced:
    """The methods of these objects are recorded."""


def work(steps: int) -> int:
    return sum(range(steps * 1000))


class Item(Traced):
    def __init__(self, order: "Order", price: int) -> None:
        # The cycle leaves both to the collector.
        self.order, self.price = order, price
        work(4)

    def total(self) -> int:
        work(3)
        return self.price


class Order(Traced):
    def __init__(self, size: int) -> None:
        work(6)
        self.items = list(map(Item, [self] * size, range(size)))

    def total(self) -> int:
        return sum(item.total() for item in self.items)


class Ledger(Traced):
    def __init__(self) -> None:
        self.entries: list[int] = []
        work(40)

    def post(self, amount: int) -> None:
        self.entries.append(amount)
        work(10)

    def balance(self, entries: list[int]) -> int:
        work(8)
        return entries[0] + self.balance(entries[1:]) if entries else 0


class Shop(Traced):
    def __init__(self) -> None:
        self.ledger = Ledger()

    def sell(self, size: int) -> None:
        self.ledger.post(Order(size).total())

    def open(self, orders: int) -> None:
        for number in range(orders):
            self.sell(3 + number % 2)
        gc.collect()

    def close(self) -> int:
        return self.ledger.balance(self.ledger.entries)


def main() -> None:
    tracer = Tracer()
    tracer.record("M", "thread_name", {"name": "main"})
    gc.freeze()
    gc.disable()
    gc.callbacks.append(tracer.on_collection)
    sys.setprofile(tracer.on_call)
    shop = Shop()
    shop.open(orders=4)
    shop.close()
    shop.open(orders=3)
    sys.setprofile(None)
    json.dump({"traceEvents": tracer.records}, sys.stdout)


if __name__ == "__main__":
    main()
