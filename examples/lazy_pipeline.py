"""Show the graph that is pending behind a pipeline, then time the pipeline plain and compiled."""

import argparse
import time

import lucid


def pipeline(data):
    """Shuffle the rows, keep a quarter, and score each row."""
    rows = lucid.tensor_split(lucid.randperm(len(data)), 4)[0]
    batch = lucid.gather(data, 0, rows)
    bent = (batch * 1.5 - 0.25).abs() * batch + 0.5
    return (bent * bent / (1 + bent * bent) - batch * 0.1).sum(1)


def seconds(function, data, repeats):
    """Return the best time of a call. Without the `eval` it would only build the graph."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        lucid.eval(function(data))
        best = min(best, time.perf_counter() - start)
    return best


def main():
    """Print the graph and the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--dot", metavar="FILE", help="also save the graph for Graphviz")
    options = parser.parse_args()
    lucid.set_default_device(options.device)
    data = lucid.rand(16_000, 512).eval()

    explanation = lucid.explain(pipeline(data))
    print(explanation)
    if options.dot:
        with open(options.dot, "w") as file:
            file.write(explanation.dot)

    compiled = lucid.compile(pipeline)
    print(f"\nfirst compiled call {seconds(compiled, data, 1) * 1e3:8.1f} ms")
    print(f"plain               {seconds(pipeline, data, 10) * 1e3:8.1f} ms")
    print(f"compiled            {seconds(compiled, data, 10) * 1e3:8.1f} ms")

    results = []
    for function in (pipeline, compiled):
        lucid.manual_seed(0)
        results.append(function(data))
    print(f"same result: {lucid.allclose(*results, rtol=1e-4)}")


if __name__ == "__main__":
    main()
