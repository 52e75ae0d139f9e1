"""A program for VizTracer to record: four threads take the standard library's source apart."""

import argparse
import ast
import inspect
from concurrent.futures import ThreadPoolExecutor


def reprint(source: str) -> int:
    return len(ast.unparse(ast.parse(source)))


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        sum(pool.map(reprint, [inspect.getsource(argparse)] * 20))
