"""Fit scikit-learn models on Lucid tensors, which stay on their device throughout."""

import argparse
import os

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # read once, when SciPy is first imported

import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lucid


def main():
    """Classify the handwritten digits that ship with scikit-learn."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    device = lucid.device(parser.parse_args().device)

    pixels, digits = load_digits(return_X_y=True)
    X = lucid.tensor(pixels, dtype=lucid.float32, device=device)  # Metal has no float64
    y = lucid.tensor(digits, device=device)

    with sklearn.config_context(array_api_dispatch=True):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
        model = make_pipeline(
            StandardScaler(), PCA(30, svd_solver="full"), LinearDiscriminantAnalysis()
        )
        predicted = model.fit(X_train, y_train).predict(X_test)
        confusion = confusion_matrix(y_test, predicted)

    print(
        f"predictions: {type(predicted).__name__} of shape {predicted.shape} on {predicted.device}"
    )
    print(f"accuracy {(predicted == y_test).float().mean():.3f}")
    mistakes = confusion - confusion.diagonal().diag()
    actual, guessed = divmod(mistakes.argmax().item(), 10)
    print(f"commonest mistake: {actual} read as {guessed}, {mistakes.max()} times")


if __name__ == "__main__":
    main()
