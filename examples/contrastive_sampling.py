"""Train an embedding with hard negatives, mined with randperm, masks and topk."""

import argparse

import lucid

CLASSES, PER_CLASS, SIGNAL, NOISE, WIDTH = 20, 50, 6, 26, 6
ANCHORS, CANDIDATES, NEGATIVES, TEMPERATURE = 128, 256, 16, 0.2


def make_data():
    """Return points whose class shows in a few features and is drowned by noise in the rest."""
    labels = lucid.arange(CLASSES * PER_CLASS) // PER_CLASS
    signal = lucid.randn(CLASSES, SIGNAL)[labels] + 0.2 * lucid.randn(len(labels), SIGNAL)
    return lucid.cat([signal, 2 * lucid.randn(len(labels), NOISE)], 1), labels


def embed(points, projection):
    """Project points onto the unit sphere."""
    projected = points @ projection
    return projected / projected.norm(dim=-1, keepdim=True)


def contrastive_loss(points, labels, projection):
    """Pull each anchor towards a point of its class, and away from the nearest of the others."""
    anchors = lucid.randperm(len(points))[:ANCHORS]
    positives = labels[anchors] * PER_CLASS + lucid.randint(PER_CLASS, (ANCHORS,))
    candidates = lucid.randperm(len(points))[:CANDIDATES]

    anchored = embed(points[anchors], projection)
    alike = (anchored * embed(points[positives], projection)).sum(1, keepdim=True)
    similarity = anchored @ embed(points[candidates], projection).T
    same_class = labels[anchors, None] == labels[candidates]
    hardest = similarity.masked_fill(same_class, -lucid.inf).topk(NEGATIVES, dim=1).values
    return -(lucid.cat([alike, hardest], 1) / TEMPERATURE).log_softmax(1)[:, 0].mean()


@lucid.no_grad()
def neighbour_accuracy(points, labels, projection):
    """Return the share of points whose nearest other point has their class."""
    embedded = embed(points, projection)
    similarity = embedded @ embedded.T
    similarity.diagonal().fill_(-lucid.inf)
    return (labels[similarity.argmax(1)] == labels).float().mean().item()


def main():
    """Train, and report how often a nearest neighbour shares the class."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    lucid.set_default_device(options.device)
    lucid.manual_seed(0)

    points, labels = make_data()
    projection = (0.1 * lucid.randn(SIGNAL + NOISE, WIDTH)).requires_grad_()
    print(f"accuracy before {neighbour_accuracy(points, labels, projection):.3f}")
    for step in range(1, options.steps + 1):
        loss = contrastive_loss(points, labels, projection)
        (gradient,) = lucid.autograd.grad(loss, projection)
        with lucid.no_grad():
            projection -= 0.3 * gradient
        if step % 50 == 0:
            print(f"step {step}: loss {loss:.3f}")
    print(f"accuracy after {neighbour_accuracy(points, labels, projection):.3f}")


if __name__ == "__main__":
    main()
