"""scikit-learn with `array_api_dispatch`, on tensors and on NumPy arrays."""

import numpy as np
import pytest

from tests.array_api.clients import client_test
from tests.support.peers import peer

sklearn = peer("sklearn")
calibration = peer("sklearn.calibration")
decomposition = peer("sklearn.decomposition")
discriminant_analysis = peer("sklearn.discriminant_analysis")
kernel_approximation = peer("sklearn.kernel_approximation")
linear_model = peer("sklearn.linear_model")
metrics = peer("sklearn.metrics")
mixture = peer("sklearn.mixture")
model_selection = peer("sklearn.model_selection")
naive_bayes = peer("sklearn.naive_bayes")
pipeline = peer("sklearn.pipeline")
preprocessing = peer("sklearn.preprocessing")

PCA, Ridge = decomposition.PCA, linear_model.Ridge
LDA = discriminant_analysis.LinearDiscriminantAnalysis


@pytest.fixture(autouse=True)
def _dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


def fitted(estimator, target, *outputs):
    """Return a call that fits an estimator, then reads attributes (`coef_`) and calls methods."""

    def call(d):
        y = getattr(d, target) if target else None
        model = sklearn.clone(estimator).fit(d.X, y)
        members = [(name, getattr(model, name)) for name in outputs]
        return [
            member if name.endswith("_") else member(d.X, y) if name == "score" else member(d.X)
            for name, member in members
        ]

    return call


def scored(function, *inputs, **options):
    return lambda d: function(*[getattr(d, name) for name in inputs], **options)


def round_trip(transformer):
    def call(d):
        model = sklearn.clone(transformer)
        transformed = model.fit_transform(d.X)
        return transformed, model.inverse_transform(transformed)

    return call


def grid_search(d):
    search = model_selection.GridSearchCV(Ridge(solver="svd"), {"alpha": [0.1, 100]}, cv=3)
    return search.fit(d.X, d.y).best_score_, search.predict(d.X)


PROJECTS = ("components_", "explained_variance_", "transform", "score_samples")
REGRESSES = ("coef_", "intercept_", "predict", "score")
CLASSIFIES = ("classes_", "predict", "predict_proba", "score")
MIXTURE = {"n_components": 2, "tol": 0.05, "init_params": "random_from_data", "random_state": 0}

ESTIMATORS = {
    "PCA full": fitted(PCA(2, svd_solver="full"), None, *PROJECTS),
    "PCA eigh": fitted(PCA(2, svd_solver="covariance_eigh", whiten=True), None, *PROJECTS),
    "PCA randomized": fitted(
        PCA(2, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
        None,
        *PROJECTS,
    ),
    "PCA by variance": round_trip(PCA(0.9, svd_solver="full")),
    "PCA mle": round_trip(PCA("mle", svd_solver="full")),
    "Ridge": fitted(Ridge(solver="svd"), "y", *REGRESSES),
    "Ridge weighted": lambda d: Ridge(solver="svd").fit(d.X, d.chances, d.weights).predict(d.X),
    "RidgeCV": fitted(linear_model.RidgeCV(), "y", *REGRESSES),
    "RidgeClassifier": fitted(linear_model.RidgeClassifier(solver="svd"), "labels", "predict"),
    "RidgeClassifierCV": fitted(linear_model.RidgeClassifierCV(), "labels", "coef_", "predict"),
    "LinearDiscriminantAnalysis": fitted(LDA(), "labels", "coef_", *CLASSIFIES),
    "LinearDiscriminantAnalysis binary": fitted(LDA(), "binary", "coef_", *CLASSIFIES),
    "LogisticRegression": fitted(
        linear_model.LogisticRegression(C=0.1, tol=1e-8), "labels", *CLASSIFIES
    ),
    "LogisticRegression binary": fitted(
        linear_model.LogisticRegression(C=0.1, tol=1e-8), "binary", *CLASSIFIES
    ),
    "PoissonRegressor": fitted(
        linear_model.PoissonRegressor(tol=1e-8), "counts", "predict", "score"
    ),
    "GaussianNB": fitted(naive_bayes.GaussianNB(), "labels", "theta_", *CLASSIFIES),
    "GaussianMixture": fitted(
        mixture.GaussianMixture(**MIXTURE), None, "means_", "predict", "score_samples"
    ),
    "GaussianMixture diag": fitted(
        mixture.GaussianMixture(covariance_type="diag", **MIXTURE), None, "means_"
    ),
    "Nystroem": fitted(
        kernel_approximation.Nystroem(n_components=5, random_state=0), None, "transform"
    ),
    "CalibratedClassifierCV": fitted(
        calibration.CalibratedClassifierCV(LDA(), method="temperature", cv=3),
        "labels",
        "predict_proba",
    ),
    "StandardScaler": fitted(preprocessing.StandardScaler(), None, "mean_", "var_", "transform"),
    "StandardScaler inverse": round_trip(preprocessing.StandardScaler()),
    "StandardScaler NaN": lambda d: preprocessing.StandardScaler().fit_transform(
        d([[1, np.nan], [2, 5], [4, 6]])
    ),
    "MinMaxScaler": round_trip(preprocessing.MinMaxScaler(clip=True)),
    "MaxAbsScaler": round_trip(preprocessing.MaxAbsScaler()),
    "Normalizer": fitted(preprocessing.Normalizer(), None, "transform"),
    "Binarizer": fitted(preprocessing.Binarizer(), None, "transform"),
    "PolynomialFeatures": fitted(preprocessing.PolynomialFeatures(3), None, "transform"),
    "KernelCenterer": lambda d: preprocessing.KernelCenterer().fit_transform(d.X @ d.X.T),
    "LabelEncoder": lambda d: preprocessing.LabelEncoder().fit_transform(d.guesses * 7),
    "LabelBinarizer": lambda d: preprocessing.LabelBinarizer().fit_transform(d.guesses),
    "Pipeline": fitted(
        pipeline.make_pipeline(preprocessing.StandardScaler(), PCA(3, svd_solver="full"), LDA()),
        "labels",
        "predict_proba",
    ),
}

SELECTION = {
    "train_test_split": scored(model_selection.train_test_split, "X", "y", random_state=0),
    "train_test_split stratified": lambda d: model_selection.train_test_split(
        d.X, d.labels, stratify=d.labels, random_state=0
    ),
    "cross_val_score": lambda d: list(
        model_selection.cross_val_score(LDA(), d.X, d.labels, cv=3, error_score="raise")
    ),
    "cross_val_predict": lambda d: model_selection.cross_val_predict(
        Ridge(solver="svd"), d.X, d.y, cv=3
    ),
    "GridSearchCV": grid_search,
    "resample": scored(sklearn.utils.resample, "X", "labels", random_state=0),
}

METRIC_INPUTS = {
    (
        "labels",
        "guesses",
    ): (
        "accuracy_score balanced_accuracy_score cohen_kappa_score confusion_matrix hamming_loss "
        "multilabel_confusion_matrix zero_one_loss"
    ),
    (
        "binary",
        "chance",
    ): "average_precision_score brier_score_loss det_curve precision_recall_curve roc_curve",
    ("labels", "chances"): "log_loss d2_log_loss_score d2_brier_score",
    (
        "y",
        "estimate",
    ): (
        "d2_absolute_error_score d2_pinball_score explained_variance_score max_error "
        "mean_absolute_error mean_absolute_percentage_error mean_pinball_loss "
        "mean_squared_error median_absolute_error r2_score root_mean_squared_error"
    ),
    (
        "weights",
        "chance",
    ): "d2_tweedie_score mean_gamma_deviance mean_poisson_deviance mean_squared_log_error",
    ("X", "labels"): "calinski_harabasz_score",
}
METRICS = {
    name: scored(getattr(metrics, name), *inputs)
    for inputs, names in METRIC_INPUTS.items()
    for name in names.split()
}
METRICS |= {
    name: scored(getattr(metrics, name), "labels", "guesses", average="weighted")
    for name in ("f1_score", "jaccard_score", "precision_score", "recall_score")
}
METRICS |= {
    f"{name} kernel": scored(metrics.pairwise_kernels, "chances", metric=name)
    for name in ("additive_chi2", "chi2", "cosine", "laplacian", "linear", "poly", "rbf", "sigmoid")
}
METRICS |= {
    f"{name} distances": scored(metrics.pairwise_distances, "X", metric=name)
    for name in ("cosine", "euclidean", "manhattan")
}
METRICS["weighted median error"] = lambda d: metrics.median_absolute_error(
    d.y, d.estimate, sample_weight=d.weights
)
METRICS["weighted f1"] = lambda d: metrics.f1_score(
    d.labels, d.guesses, average="macro", sample_weight=d.weights
)

test_estimators = client_test(ESTIMATORS)
test_model_selection = client_test(SELECTION)
test_metrics = client_test(METRICS)
